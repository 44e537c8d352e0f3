"""The store as the rest of the server uses it: what has expired is gone, and what a crash cut off has failed."""

import asyncio
import contextlib
import time

from msgspec import structs

from app.store import responses
from app.store.database import Database
from app.store.home import Home
from app.store.responses import Key, Stored
from responses.errors import ApiError, InvalidRequest, NotFound
from responses.items import Item
from responses.response import Failure

_CRASHED = Failure("server_error", "The server stopped before the response was finished.")
_DAY = 24 * 3600


class Store(Database):
    def __init__(self, home: Home, retention_days: float | None) -> None:
        super().__init__(home.database)
        self.home = home
        self._retention_days = retention_days

    def key(self, id: str, owner: str) -> Key:
        return Key(id, owner, self._oldest())

    async def response(self, id: str, owner: str) -> Stored:
        stored = await self.read(responses.load, self.key(id, owner))
        if stored.runner and not self.home.is_running(stored.runner):
            return Stored(structs.replace(stored.response, status="failed", error=_CRASHED), None, b"")
        return stored

    async def history(self, id: str, owner: str) -> list[Item]:
        try:
            items, runner = await self.read(responses.history, self.key(id, owner))
        except NotFound as error:
            raise InvalidRequest(str(error), param="previous_response_id", code="previous_response_not_found") from None
        if runner and self.home.is_running(runner):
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

    def _oldest(self) -> int:
        return 0 if self._retention_days is None else int(time.time() - self._retention_days * _DAY)
