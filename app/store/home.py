"""The data folder: an SQLite database, the sealing secret, and a lock for each server that is using them."""

import os
import secrets
import sqlite3
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event

from config.errors import ConfigError

_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


class Home:
    shares_secret = False

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(os.environ.get("PONDER_HOME") or platformdirs.user_data_dir("ponder", False))
        self.database = self.folder / "ponder.db"
        self.name = str(self.database)
        self.runner = secrets.token_hex(8)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.folder / "start.lock"):  # servers may start together
                self.secret = os.environ.get("PONDER_SECRET") or self._own_secret()
                for path in self.folder.glob("runner-*.lock"):
                    if not self.is_running(path.stem.removeprefix("runner-")):
                        path.unlink(missing_ok=True)
                self._lock = self._lock_of(self.runner)
                self._lock.acquire()
            self.database.touch(mode=0o600)  # SQLite gives its other files the mode of this one
        except OSError as error:
            raise ConfigError(f"Cannot use the data folder {self.folder}: {error}. Set PONDER_HOME.") from None
        url = URL.create("sqlite", database=self.name)
        self.reading = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True)
        event.listen(self.reading, "connect", _configure)
        event.listen(self.reading, "begin", _begin)
        self.writing: Engine = self.reading.execution_options(writes=True)

    def is_running(self, runner: str) -> bool:
        """The system frees a lock when its process dies, however it dies."""
        try:
            with self._lock_of(runner).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def close(self) -> None:
        self.reading.dispose()
        self._lock.release()

    def _lock_of(self, runner: str) -> FileLock:
        return FileLock(self.folder / f"runner-{runner}.lock", thread_local=False)

    def _own_secret(self) -> str:
        path = self.folder / "secret"
        path.touch(mode=0o600)
        if secret := path.read_text(encoding="utf-8").strip():
            return secret
        with path.open("w", encoding="utf-8") as file:
            file.write(secret := secrets.token_urlsafe(32))
            file.flush()
            os.fsync(file.fileno())
        return secret


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # or sqlite3 would begin transactions itself, and only at the first write
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
