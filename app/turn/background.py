"""Responses that run on without a client. Any server of the store can poll, cancel or follow them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from app.store import journal, responses
from app.store.store import CRASHED, Store
from app.turn.live import POLL_SECONDS, Lines, Live
from app.turn.service import Turn
from responses import events as ev
from responses.errors import ApiError, InvalidRequest
from responses.response import Response


class Background:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._live: dict[tuple[str, str], Live] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, turn: Turn) -> Response:
        """Once it is in the store it has to run, whether or not its client has stayed."""
        live = Live(turn, self._store)
        queued, begun = live.response, asyncio.ensure_future(live.queue())
        self._live[queued.id, turn.owner] = live
        self._tasks.add(task := asyncio.create_task(self._run(live, begun)))
        task.add_done_callback(self._tasks.discard)
        await asyncio.shield(begun)
        return queued

    async def response(self, id: str, owner: str) -> Response:
        live = self._live.get((id, owner))
        return live.response if live else (await self._store.response(id, owner)).response

    async def cancel(self, id: str, owner: str) -> Response:
        if live := self._live.get((id, owner)):
            live.turn.run.cancel()
            await live.over.wait()
            return live.response
        if await self._store.is_running(id, owner):
            await self._store.write(journal.ask_to_cancel, id)
            while await self._store.is_running(id, owner):
                await asyncio.sleep(POLL_SECONDS / 2)
        return (await self._stored(id, owner)).response

    async def forget(self, id: str, owner: str) -> None:
        """Another server that is running it stops when it finds it gone."""
        if (id, owner) in self._live:
            await self.cancel(id, owner)
        await self._store.write(responses.remove, self._store.key(id, owner))
        self._live.pop((id, owner), None)

    async def follow(self, id: str, owner: str, after: int) -> Lines:
        """Raises at once if there is nothing to follow."""
        if live := self._live.get((id, owner)):
            return live.follow(after + 1)
        return self._relay(await self._stored(id, owner), owner, after + 1)

    async def close(self) -> None:
        """What is still running will read as failed."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _stored(self, id: str, owner: str) -> responses.Stored:
        stored = await self._store.response(id, owner)
        if not stored.response.background:
            raise InvalidRequest("Only a response that was created with `background` can be cancelled or streamed.")
        return stored

    async def _relay(self, stored: responses.Stored, owner: str, start: int) -> AsyncGenerator[list[bytes], None]:
        id = stored.response.id
        while stored.runner:
            if lines := await self._store.read(journal.read, id, start):
                start += len(lines)
                yield lines
            elif not await self._store.is_running(id, owner):
                stored = await self._store.response(id, owner)
                continue
            await asyncio.sleep(POLL_SECONDS)
        lines = stored.events.splitlines()
        # The terminal event is made anew. After a crash, the client may have seen events that were never stored.
        number = max(len(lines), start) if stored.response.error == CRASHED or not lines else len(lines)
        if start <= number:
            yield [*lines[start:], ev.encode(ev.ended(number, stored.response))]

    async def _run(self, live: Live, begun: "asyncio.Future[None]") -> None:
        try:
            with contextlib.suppress(ApiError):  # `start` tells the client
                await begun
                await live.run()
        finally:
            live.turn.lease.release()
            self._live.pop((live.response.id, live.turn.owner), None)
