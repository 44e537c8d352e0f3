"""Brings a database up to date, and runs transactions on it away from the event loop."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from config.errors import ConfigError
from responses.errors import ApiError

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


class Backend(Protocol):
    """SQLite or PostgreSQL. On both, a reader sees one moment, and writers take turns across all servers."""

    name: str
    secret: str
    shares_secret: bool  # with servers that have another data folder
    runner: str  # stands for this process
    reading: Engine
    writing: Engine

    def is_running(self, runner: str) -> bool: ...

    def close(self) -> None: ...


class Database:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._writer = ThreadPoolExecutor(1)  # more would only wait for their turn
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with backend.writing.begin() as config.attributes["connection"]:
                command.upgrade(config, "head")
                self._opened(config.attributes["connection"])
        except CommandError:
            raise ConfigError(f"{backend.name} was written by a newer Ponder. Upgrade, or use another.") from None
        except DBAPIError as error:
            raise ConfigError(f"{backend.name} cannot be opened: {cause(error)}.") from None

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(self._transact, False, lambda db: work(db, *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Returns once the change is on disk. It is made even if the caller is cancelled meanwhile."""
        done = self._writer.submit(self._transact, True, lambda db: work(db, *args, **kwargs))
        return await asyncio.shield(asyncio.wrap_future(done))

    def close(self) -> None:
        self._writer.shutdown()
        self.backend.close()

    def _opened(self, db: Connection) -> None:
        """Called within the transaction that migrates, which an error undoes."""

    def _transact(self, writes: bool, work: Callable[[Connection], T]) -> T:
        try:
            with (self.backend.writing if writes else self.backend.reading).begin() as connection:
                return work(connection)
        except DBAPIError as error:
            raise failure(error, "written" if writes else "read") from None


def cause(error: DBAPIError) -> str:
    """PostgreSQL's further lines may quote a row."""
    return str(error.orig).partition("\n")[0]


def failure(error: DBAPIError, undone: str) -> ApiError:
    message = f"The store could not be {undone}: {cause(error)}."
    log.error(message)
    return ApiError(message, code="store_error")
