"""Decides which engines are loaded, and who gets one when.

Requests wait in the order of their arrival. If the oldest needs an engine for which there is no room, another is
chosen to leave: it finishes what it has begun and takes nothing new, so nobody starves. An engine that has just
loaded serves all who wait for it, wherever they stand, so it loads once.
"""

import asyncio
import logging
import time
from typing import Literal, NoReturn
from weakref import WeakSet

from app.engine.protocol import Ready
from app.models.catalog import Catalog
from app.models.lease import Lease
from app.models.locate import Weights
from app.models.slot import Slot, Start
from config.settings import ServerSettings
from responses.errors import Overloaded, Unavailable

log = logging.getLogger(__name__)

Status = Literal["ok", "unavailable", "draining"]

TICK_SECONDS = 0.25
_CLOSED = "The server is shutting down."


class Pool:
    def __init__(self, catalog: Catalog, start: Start, settings: ServerSettings) -> None:
        self.catalog = catalog
        self.slots: dict[Weights, Slot] = {}
        self.waiting: list[Lease] = []
        self.granted: WeakSet[Lease] = WeakSet()
        self.last_ready: dict[Weights, Ready] = {}
        self.draining = False  # no more requests are taken
        self._start, self._settings = start, settings
        self._ticking = asyncio.create_task(self._tick())

    @property
    def status(self) -> Status:
        if self.draining:
            return "draining"
        engines = (slot.engine for slot in self.slots.values() if slot.state != "unloading")
        return "ok" if all(engine.responsive for engine in engines if engine) else "unavailable"

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting) or any(map(self._is_busy, self.slots.values()))

    def request(self, weights: Weights, count: int = 1) -> list[Lease]:
        if self.draining:
            raise Unavailable(_CLOSED)
        if (ahead := len(self.waiting) + len(self.granted)) + count > (most := self._settings.max_requests):
            raise Overloaded(f"{ahead} requests are running or waiting, and server.max_requests is {most}.")
        leases = [Lease(weights, self._release) for _ in range(count)]
        is_next = not self.waiting
        self.waiting += leases
        if is_next and (slot := self.slots.get(weights)) and slot.running:
            self._serve(slot)
        else:
            self._arrange()
        return leases

    async def close(self) -> None:
        """What is still running or waiting fails, with the reason."""
        self.draining = True
        self._ticking.cancel()
        while self.waiting:
            self.waiting.pop().refuse(Unavailable(_CLOSED))
        for slot in self.slots.values():
            slot.unload()
        await asyncio.wait([self._ticking, *(slot.task for slot in self.slots.values())])

    def _arrange(self) -> None:
        wanted = list(dict.fromkeys(lease.weights for lease in self.waiting))
        missing = [weights for weights in wanted if weights not in self.slots]
        current = {*self.catalog.offered, *wanted}
        settled = [slot for slot in self.slots.values() if slot.state in ("loaded", "restarting")]
        outdated = [slot for slot in settled if slot.weights not in current]  # their YAML has changed, or gone
        others = [slot for slot in settled if slot not in outdated]
        others.sort(key=lambda slot: (self._is_busy(slot), slot.used_at))
        # Loads take turns, and wait for unloads: each sizes its cache by the memory that is free.
        is_quiet = len(others) == len(self.slots)
        makes_room = bool(missing) and len(others) >= self._settings.max_loaded
        leaving = outdated + others[:makes_room]

        for slot in settled:
            if slot not in leaving and slot.weights in wanted:
                self._serve(slot)
            elif not self._is_busy(slot) and (slot in leaving or self._has_idled(slot)):
                log.info("Unloading %s.", slot.name)
                slot.unload()
        if missing and is_quiet and not makes_room:
            name = self.catalog.offered.get(missing[0], missing[0].folder.name)
            self.slots[missing[0]] = slot = Slot(name, missing[0], self._start, self._attempted)
            slot.task.add_done_callback(lambda _: self._vacate(slot))

    def _serve(self, slot: Slot) -> None:
        if engine := slot.running:
            slot.used_at = time.monotonic()
            for lease in self._take_waiting(slot.weights):
                lease.grant(engine)
                self.granted.add(lease)

    def _attempted(self, slot: Slot, problem: str) -> None:
        if not slot.engine or not problem:  # a restart that fails says nothing of the settings
            self.catalog.note_load(slot.weights, problem)
        if slot.running:
            self.last_ready[slot.weights] = slot.running.ready
        if problem:
            for lease in self._take_waiting(slot.weights):
                lease.refuse(Unavailable(f"The model could not be loaded. {problem}"))
        self._serve(slot)

    def _vacate(self, slot: Slot) -> None:
        del self.slots[slot.weights]
        self._arrange()

    def _release(self, lease: Lease) -> None:
        self.granted.discard(lease)
        if self.waiting:
            self.waiting = [other for other in self.waiting if other is not lease]
            self._arrange()

    def _take_waiting(self, weights: Weights) -> list[Lease]:
        taken = [lease for lease in self.waiting if lease.weights == weights]
        self.waiting = [lease for lease in self.waiting if lease.weights != weights]
        return taken

    def _is_busy(self, slot: Slot) -> bool:
        engine = slot.running
        return engine is not None and (
            engine.job_count > 0 or any(lease.engine is engine and lease.holds for lease in self.granted)
        )

    def _has_idled(self, slot: Slot) -> bool:
        seconds, since = self._settings.idle_unload_seconds, slot.engine.idle_since if slot.engine else 0
        return seconds is not None and time.monotonic() - max(since, slot.used_at) > seconds

    async def _tick(self) -> NoReturn:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self.granted = WeakSet(lease for lease in self.granted if lease.holds)
            self._arrange()
