"""The server's view of one task in the engine. Progress that nobody reads is merged, so it takes little memory."""

import asyncio
from collections.abc import Callable
from typing import Self

from app.engine.protocol import Progress


class Job:
    """The progress of one task, as an async iterator that ends after an `ending` or a `cancel`."""

    def __init__(self, number: int, withdraw: Callable[[int], None]) -> None:
        self._number = number
        self._withdraw = withdraw
        self._unread: Progress | None = None
        self._reader: asyncio.Future[None] | None = None
        self._cached = 0
        self._over = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Progress:
        while self._unread is None:
            if self._over:
                raise StopAsyncIteration
            self._reader = asyncio.get_running_loop().create_future()
            await self._reader
        progress, self._unread = self._unread, None
        return progress

    def cancel(self) -> None:
        if not self._over:
            self._over = True
            self._unread = None
            self._withdraw(self._number)
            self._wake()

    def nudge(self) -> None:
        """Wake the reader with an empty progress."""
        if not self._over and self._unread is None:
            self.receive(Progress(self._number, [], self._cached))

    def receive(self, progress: Progress) -> None:
        if unread := self._unread:
            unread.tokens += progress.tokens
            unread.odds += progress.odds
            unread.ending, unread.error = progress.ending, progress.error
        else:
            self._unread = progress
        self._cached = progress.cached
        self._over = progress.ending is not None
        self._wake()

    def fail(self, reason: str) -> None:
        self.receive(Progress(self._number, [], self._cached, ending="error", error=reason))

    def _wake(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
