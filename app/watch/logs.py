"""The log's two formats. A line that is written during a request carries the request's id."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from msgspec import json

from config.settings import LogFormat

request_id: ContextVar[str] = ContextVar("request_id", default="")


def set_up(format: LogFormat) -> None:
    """A record's `fields`, given as `extra`, follow its message."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("app").setLevel(logging.INFO)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return super().formatMessage(record) + "".join(
            f" {key}={_word(value)}" for key, value in _fields(record).items()
        )


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage(), **_fields(record)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.encode(line).decode()


def _word(value: object) -> str:
    return json.encode(value).decode() if isinstance(value, str) and len(value.split()) != 1 else str(value)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    fields = {**getattr(record, "fields", {}), "request_id": request_id.get() or None}
    return {key: value for key, value in fields.items() if value is not None}
