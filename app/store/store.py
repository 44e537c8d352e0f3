"""The store as the rest of the server uses it: what has expired is gone, and what a crash cut off has failed."""

import asyncio
import contextlib
import os
import time

from msgspec import structs
from sqlalchemy import Connection, insert, select

from app.history.sealing import Sealer
from app.store import journal, responses, tables
from app.store.database import Backend, Database
from app.store.home import Home
from app.store.postgres import Postgres
from app.store.responses import Key, Stored
from config.errors import ConfigError
from responses.errors import ApiError, InvalidRequest, NotFound
from responses.items import Item
from responses.response import Failure

CRASHED = Failure("server_error", "The server stopped before the response was finished.")
_DAY = 24 * 3600


def backend_of_environment() -> Backend:
    if url := os.environ.get("PONDER_DATABASE_URL"):
        return Postgres(url, os.environ.get("PONDER_SECRET"))
    return Home()


class Store(Database):
    def __init__(self, backend: Backend, retention_days: float | None) -> None:
        self.sealer = Sealer(backend.secret)
        self._retention_days = retention_days
        super().__init__(backend)

    def key(self, id: str, owner: str) -> Key:
        return Key(id, owner, self._oldest())

    async def response(self, id: str, owner: str) -> Stored:
        is_running = await self.is_running(id, owner)  # first, since a server may finish it and then stop
        stored = await self.read(responses.load, self.key(id, owner))
        if stored.runner and not is_running:
            events = b"\n".join(await self.read(journal.read, id, 0))
            return Stored(structs.replace(stored.response, status="failed", error=CRASHED), None, events)
        return stored

    async def is_running(self, id: str, owner: str) -> bool:
        runner = await self.read(responses.runner_of, self.key(id, owner))
        return await self._lives(runner)

    async def history(self, id: str, owner: str) -> list[Item]:
        try:
            items, runner = await self.read(responses.history, self.key(id, owner))
        except NotFound as error:
            raise InvalidRequest(str(error), param="previous_response_id", code="previous_response_not_found") from None
        if await self._lives(runner):
            raise InvalidRequest("The previous response is not finished yet.", param="previous_response_id")
        return items

    async def expire(self) -> None:
        while await self.write(responses.expire, self._oldest()):
            pass

    async def expire_hourly(self) -> None:
        while True:
            with contextlib.suppress(ApiError):  # it has been logged, and the next round tries again
                await self.expire()
            await asyncio.sleep(3600)

    async def _lives(self, runner: str | None) -> bool:
        if runner is None:
            return False
        return await asyncio.to_thread(self.backend.is_running, runner)

    def _opened(self, db: Connection) -> None:
        """The first replica leaves something sealed, which every later one must be able to open."""
        if not self.backend.shares_secret:
            return
        if (proof := db.scalar(select(tables.secret.c.proof))) is None:
            db.execute(insert(tables.secret), {"proof": self.sealer.seal("", "proof", "")})
        elif self.sealer.open(proof, "proof", "") is None:
            raise ConfigError("PONDER_SECRET is not the one that the other replicas of this database use.")

    def _oldest(self) -> int:
        return 0 if self._retention_days is None else int(time.time() - self._retention_days * _DAY)
