"""A request's claim on an engine, which keeps the engine from being unloaded under it."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from app.engine.client import Engine
from app.models.locate import Weights
from responses.errors import ApiError

# A lease lapses once its engine has had nothing to do for this long. So a client that has stopped reading, or a
# stream that was never begun, holds up no swap.
LAPSE_SECONDS = 5.0


class Lease:
    def __init__(self, weights: Weights, released: Callable[["Lease"], None]) -> None:
        self.weights = weights
        self.engine: Engine | None = None
        self._released = released
        self._decided = asyncio.Event()
        self._refusal: ApiError | None = None
        self._active_at = math.inf

    @property
    def holds(self) -> bool:
        if not (engine := self.engine):
            return False
        return engine.job_count > 0 or time.monotonic() < max(self._active_at, engine.idle_since) + LAPSE_SECONDS

    def grant(self, engine: Engine) -> None:
        self.engine, self._active_at = engine, time.monotonic()
        self._decided.set()

    def refuse(self, refusal: ApiError) -> None:
        self._refusal = refusal
        self._decided.set()

    def release(self) -> None:
        self._decided.set()
        self._released(self)

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether the wait is over. Raises if no engine can be had."""
        if not self._decided.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._decided.wait(), seconds)
        if self._refusal:
            raise self._refusal
        return self._decided.is_set()

    @contextlib.contextmanager
    def preparing(self) -> Iterator[Engine]:
        """The lease does not lapse while a prompt is made, however long that takes."""
        assert self.engine
        self._active_at = math.inf
        try:
            yield self.engine
        finally:
            self._active_at = time.monotonic()
