"""Gives a model a new engine whenever its engine's process dies."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from app.engine.client import Engine
from app.engine.errors import EngineError, describe
from app.models.model import Model

log = logging.getLogger(__name__)

FIRST_PAUSE = 1
LONGEST_PAUSE = 60  # an engine that outlives this was not part of a run of failures


async def keep_running(model: Model, start: Callable[[], Awaitable[Engine]]) -> NoReturn:
    """Runs until it is cancelled. The pause before a start doubles with each failure in a row."""
    pause = FIRST_PAUSE
    while True:
        since = time.monotonic()
        reason = await model.engine.death()
        if time.monotonic() - since > LONGEST_PAUSE:
            pause = FIRST_PAUSE
        while not model.engine.alive:
            log.error("The engine starts again in %d s. %s", pause, reason)
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
            try:
                model.engine = await start()
            except (EngineError, OSError) as error:
                reason = describe(error)
        log.info("The engine is back, with a context of %d tokens.", model.engine.ready.context_size)
