"""A response whose model is not loaded yet. It begins at once, so that its client does not give up meanwhile."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from app.models.lease import Lease
from app.turn import run
from responses.builder import Builder
from responses.response import Usage


class Waiting(run.Run):
    """`prepare` gives the real run, on the same builder. What it refuses can now be told only as a failure."""

    def __init__(self, builder: Builder, lease: Lease, prepare: Callable[[], Awaitable[run.Run]]) -> None:
        super().__init__(builder)
        self._lease, self._prepare = lease, prepare
        self._run: run.Run | None = None
        self._yielding = False

    @property
    def usage(self) -> Usage:
        return self._run.usage if self._run else Usage.count(0, 0, 0, 0)

    @property
    def first_token_at(self) -> float | None:
        return self._run.first_token_at if self._run else None

    def cancel(self) -> None:
        super().cancel()
        if self._run:
            self._run.cancel()
        else:
            self._lease.release()

    def give_way(self) -> None:
        self._yielding = True
        if self._run:
            self._run.give_way()

    async def work(self) -> run.Work:
        yield
        while not await self._lease.wait(run.KEEP_ALIVE_SECONDS / 2):
            self.builder.keep_alive()
            yield
        if not self.cancelled:
            self._run = await self._prepare()
        if self.cancelled or not self._run:
            self.builder.cancel(self.usage)
            return
        if self._yielding:
            self._run.give_way()
        async with aclosing(self._run.work()) as work:
            async for _ in work:
                yield
