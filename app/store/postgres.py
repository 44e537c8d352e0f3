"""PostgreSQL, which replicas share. Advisory locks give writers their turns, and show which replicas are alive."""

import contextlib
import secrets
import threading
import time
from typing import Any

from sqlalchemy import BigInteger, Connection, Engine, NullPool, create_engine, event, func, literal, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from app.store.database import failure
from config.errors import ConfigError

_WRITERS = int.from_bytes(b"ponder")
BEAT_SECONDS = 0.5
GRACE_SECONDS = 2.0  # for a replica that has only lost its connection to take its lock again
SILENCE_SECONDS = 15  # after which the database drops a replica that froze or vanished, and frees its locks

_CONNECTION = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000, "application_name": "ponder"}
_SESSION = f"SET lock_timeout = '60s'; SET idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s'"


class Postgres:
    shares_secret = True

    def __init__(self, address: str, secret: str | None) -> None:
        if not secret:
            raise ConfigError("PONDER_DATABASE_URL needs PONDER_SECRET too, the same on every replica.")
        try:
            url = make_url(address)
            if url.get_backend_name() not in ("postgres", "postgresql"):
                raise ValueError
        except (ArgumentError, ValueError):  # their messages would show the password
            raise ConfigError("PONDER_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/DATABASE.") from None
        self.name = f"The database {url.database} at {url.host or 'the local socket'}"
        self.secret, self.runner = secret, secrets.token_hex(7)
        url = url.set(drivername="postgresql+psycopg")
        options = {key: value for key, value in _CONNECTION.items() if key not in url.query}
        try:
            self._engine = create_engine(url, connect_args=options, pool_pre_ping=True, hide_parameters=True)
        except ImportError:
            raise ConfigError("PONDER_DATABASE_URL needs Ponder to be installed with its `postgres` extra.") from None
        event.listen(self._engine, "connect", _configure)
        self.reading: Engine = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self.writing: Engine = self._engine.execution_options(isolation_level="READ COMMITTED")
        event.listen(self.writing, "begin", _take_turn)

        self._gone: set[str] = set()
        self._closed = threading.Event()
        self._lifeline = create_engine(url, connect_args=options, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        threading.Thread(target=self._stay_present, daemon=True).start()

    def is_running(self, runner: str) -> bool:
        if runner == self.runner or self._holds_lock(runner):
            self._gone.discard(runner)
            return True
        if runner not in self._gone:
            time.sleep(GRACE_SECONDS)
            if self._holds_lock(runner):
                return True
            self._gone.add(runner)
        return False

    def close(self) -> None:
        self._closed.set()
        self._engine.dispose()

    def _holds_lock(self, runner: str) -> bool:
        try:
            with self.reading.begin() as db:
                return not db.scalar(select(func.pg_try_advisory_xact_lock_shared(_key(runner))))
        except DBAPIError as error:
            raise failure(error, "read") from None

    def _stay_present(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(DBAPIError), self._lifeline.connect() as db:
                db.exec_driver_sql(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'")
                db.execute(select(func.pg_advisory_lock(_key(self.runner))))
                while not self._closed.wait(BEAT_SECONDS):
                    db.execute(select(1))
            self._closed.wait(BEAT_SECONDS)


def _key(runner: str) -> Any:
    return literal(int(runner, 16), BigInteger)


def _configure(connection: Any, _: object) -> None:
    connection.execute(_SESSION)
    connection.commit()


def _take_turn(db: Connection) -> None:
    db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITERS})")
