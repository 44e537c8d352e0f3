"""Keeps one engine running: loads it, and loads it again, after a pause, whenever it dies."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from app.engine.client import Engine
from app.engine.errors import describe
from app.models.locate import Weights

log = logging.getLogger(__name__)

State = Literal["loading", "loaded", "restarting", "unloading"]
Start = Callable[[Weights], Awaitable[Engine]]

FIRST_PAUSE = 1
LONGEST_PAUSE = 60  # an engine that outlives this was not part of a run of failures


class Slot:
    """`attempted` hears of each load, with its problem if it failed. If the first fails, there is no second."""

    def __init__(self, name: str, weights: Weights, start: Start, attempted: Callable[["Slot", str], None]) -> None:
        self.name, self.weights = name, weights
        self.state: State = "loading"
        self.engine: Engine | None = None
        self.used_at = time.monotonic()
        self._start, self._attempted = start, attempted
        self.task = asyncio.create_task(self._keep(), context=contextvars.Context())  # it belongs to no request

    @property
    def running(self) -> Engine | None:
        return self.engine if self.state == "loaded" and self.engine and self.engine.alive else None

    def unload(self) -> None:
        """`task` is done once the process has gone, and its memory with it."""
        if self.state != "unloading":
            self.state = "unloading"
            self.task.cancel()

    async def _keep(self) -> None:
        pause = FIRST_PAUSE
        try:
            while not (reason := await self._load()) or self.engine:
                if self.engine and not reason:
                    since, reason = time.monotonic(), await self.engine.death()
                    pause = FIRST_PAUSE if time.monotonic() - since > LONGEST_PAUSE else pause
                self.state = "restarting"
                log.error("The engine for %s starts again in %d s. %s", self.name, pause, reason)
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        finally:
            if self.engine:
                await self.engine.close()

    async def _load(self) -> str:
        began, problem = time.monotonic(), ""
        try:
            self.engine = await self._start(self.weights)
        except Exception as error:
            problem = describe(error)
        else:
            self.state = "loaded"
            log.info("Loaded %s in %.0f s.", self.name, time.monotonic() - began)
        self._attempted(self, problem)
        return problem
