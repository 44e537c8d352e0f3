"""Opens the database, brings it up to date, and runs transactions on it away from the event loop."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from config.errors import ConfigError
from responses.errors import ApiError

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)  # SQLite gives its other files the mode of this one
        url = URL.create("sqlite", database=str(path))
        self.engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)
        self._writing = self.engine.execution_options(writes=True)
        self._writer = ThreadPoolExecutor(1)  # SQLite has one writer, and the others would poll for their turn
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with self._writing.begin() as config.attributes["connection"]:
                command.upgrade(config, "head")
        except CommandError:
            raise ConfigError(f"{path} was written by a newer Ponder. Upgrade, or set PONDER_HOME.") from None
        except DBAPIError as error:
            raise ConfigError(f"{path} cannot be opened: {error.orig}.") from None

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(self._transact, False, lambda db: work(db, *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Returns once the change is on disk. It is made even if the caller is cancelled meanwhile."""
        done = self._writer.submit(self._transact, True, lambda db: work(db, *args, **kwargs))
        return await asyncio.shield(asyncio.wrap_future(done))

    def close(self) -> None:
        self._writer.shutdown()
        self.engine.dispose()

    def _transact(self, writes: bool, work: Callable[[Connection], T]) -> T:
        try:
            with (self._writing if writes else self.engine).begin() as connection:
                return work(connection)
        except DBAPIError as error:
            message = f"The store could not be {'written' if writes else 'read'}: {error.orig}."
            log.error(message)
            raise ApiError(message, code="store_error") from None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # or sqlite3 would begin transactions itself, and only at the first write
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
