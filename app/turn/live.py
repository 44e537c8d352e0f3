"""A background response that this process is working on."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import NoReturn

from app.store import journal, responses
from app.store.store import Store
from app.turn.service import Turn
from responses import events as ev
from responses.errors import ApiError
from responses.response import Response

Lines = AsyncGenerator[list[bytes], None]  # events as JSON

POLL_SECONDS = 0.25  # how far other servers lag behind
RETRY_SECONDS = 2.0


class Live:
    def __init__(self, turn: Turn, store: Store) -> None:
        self.turn = turn
        self.response = turn.run.builder.response
        self.over = asyncio.Event()
        self._store = store
        self._lines: list[bytes] = []
        self._news = asyncio.Event()
        self._kept = False

    async def queue(self) -> None:
        turn, runner = self.turn, self._store.backend.runner
        await self._store.write(responses.save, turn.owner, self.response, turn.earlier, turn.given, runner=runner)

    async def run(self) -> None:
        """Returns once the store has the ending. Until then only this process knows it."""
        sharing = asyncio.create_task(self._share())
        try:
            async with contextlib.aclosing(self.turn.events(self._keep)) as steps:
                async for step in steps:
                    self._add(step)
        finally:
            sharing.cancel()
        while not self._kept:
            await asyncio.sleep(RETRY_SECONDS)
            with contextlib.suppress(ApiError):
                await self._keep(self.response)

    async def follow(self, start: int) -> Lines:
        while start < len(self._lines) or not self.over.is_set():
            if lines := self._lines[start:]:
                start += len(lines)
                yield lines
            else:
                await self._news.wait()

    async def _keep(self, response: Response) -> None:
        if events := self.turn.run.builder.take():
            self._add(events)
        await self.turn.keep(response, events=b"\n".join(self._before_ending(0)))
        self._kept = True

    async def _share(self) -> NoReturn:
        shared = 0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with contextlib.suppress(ApiError):  # it has been logged, and the next round tries again
                if not await self._store.read(journal.is_wanted, self.response.id):
                    self.turn.run.cancel()
                if lines := self._before_ending(shared):
                    await self._store.write(journal.append, self.response.id, shared, lines)
                    shared += len(lines)

    def _before_ending(self, start: int) -> list[bytes]:
        return self._lines[start : -1 if self.over.is_set() else None]

    def _add(self, events: list[ev.Event]) -> None:
        self._lines += map(ev.encode, events)
        self.response = next((e.response for e in reversed(events) if isinstance(e, ev.Lifecycle)), self.response)
        if isinstance(events[-1], ev.Ended):
            self.over.set()
        self._news.set()
        self._news = asyncio.Event()
