"""Responses that run on without a client, and can be polled, cancelled and followed from any event."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from app.store import responses
from app.store.store import Store
from app.turn.service import Turn
from responses import events as ev
from responses.errors import InvalidRequest
from responses.response import Response

Lines = AsyncGenerator[list[bytes], None]  # events as JSON


class Live:
    """A background response that this process is working on."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.response = turn.run.builder.response
        self.lines: list[bytes] = []
        self.over = asyncio.Event()
        self._news = asyncio.Event()

    def add(self, events: list[ev.Event]) -> None:
        self.lines += map(ev.encode, events)
        self.response = next((e.response for e in reversed(events) if isinstance(e, ev.Lifecycle)), self.response)
        if isinstance(events[-1], ev.Ended):
            self.over.set()
        self._news.set()
        self._news = asyncio.Event()

    async def follow(self, start: int) -> Lines:
        while start < len(self.lines) or not self.over.is_set():
            if lines := self.lines[start:]:
                start += len(lines)
                yield lines
            else:
                await self._news.wait()


class Background:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._live: dict[tuple[str, str], Live] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, turn: Turn) -> Response:
        live = Live(turn)
        queued = live.response
        await self._store.write(
            responses.save, turn.owner, queued, turn.earlier, turn.given, runner=self._store.home.runner
        )
        self._live[queued.id, turn.owner] = live
        self._tasks.add(task := asyncio.create_task(self._run(live)))
        task.add_done_callback(self._tasks.discard)
        return queued

    async def response(self, id: str, owner: str) -> Response:
        live = self._live.get((id, owner))
        return live.response if live else (await self._store.response(id, owner)).response

    async def cancel(self, id: str, owner: str) -> Response:
        if live := self._live.get((id, owner)):
            live.turn.run.cancel()
            await live.over.wait()
            return live.response
        return (await self._finished(id, owner)).response

    async def forget(self, id: str, owner: str) -> None:
        if (id, owner) in self._live:
            await self.cancel(id, owner)
        await self._store.write(responses.remove, self._store.key(id, owner))
        self._live.pop((id, owner), None)

    async def follow(self, id: str, owner: str, after: int) -> Lines:
        """Raises at once if there is nothing to follow."""
        if live := self._live.get((id, owner)):
            return live.follow(after + 1)
        stored = await self._finished(id, owner)
        lines = stored.events.splitlines()
        # The terminal event is made anew, from the response. After a crash it is the only one.
        number = len(lines) if lines else after + 1
        return _once([*lines[after + 1 :], ev.encode(ev.ended(number, stored.response))] if after < number else [])

    async def close(self) -> None:
        """What is still running will read as failed."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _finished(self, id: str, owner: str) -> responses.Stored:
        stored = await self._store.response(id, owner)
        if not stored.response.background:
            raise InvalidRequest("Only a response that was created with `background` can be cancelled or streamed.")
        if stored.runner:
            raise InvalidRequest("The response is running on another server that shares this data folder.")
        return stored

    async def _run(self, live: Live) -> None:
        turn, kept = live.turn, False

        async def keep(response: Response) -> None:
            nonlocal kept
            if events := turn.run.builder.take():
                live.add(events)
            await turn.keep(response, events=b"\n".join(live.lines))
            kept = True

        async with contextlib.aclosing(turn.run.events(keep)) as steps:
            async for step in steps:
                live.add(step)
        if kept:  # otherwise only this process knows that it failed
            del self._live[live.response.id, turn.owner]


async def _once(lines: list[bytes]) -> Lines:
    yield lines
