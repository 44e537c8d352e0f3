"""How large a request may be. Each limit is far above what agents send, and is checked before the work it bounds."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from msgspec import json

from responses.errors import InvalidRequest

MOST_BODY_BYTES = 64 << 20  # and of a WebSocket's frame
MOST_PUNCTUATION = 2_000_000  # no context holds as many tokens
MOST_DEPTH = 100
MOST_ITEMS = 50_000
MOST_TOOLS = 2048
MOST_SCHEMA_BYTES = 512 << 10


def check_punctuation(body: bytes) -> None:
    """A body of tiny values would take seconds, and gigabytes, to decode."""
    if len(body) > MOST_PUNCTUATION and sum(map(body.count, b"[{,")) > MOST_PUNCTUATION:
        raise exceeded(f"The body has more than {MOST_PUNCTUATION:,} brackets and commas.")


def check_depth(body: Any) -> None:
    level = [body]
    for _ in range(MOST_DEPTH):
        values = chain.from_iterable([each.values() if type(each) is dict else each for each in level])
        if not (level := [value for value in values if type(value) is dict or type(value) is list]):
            return
    raise too_deep()


def check_count(entries: Any, most: int, param: str) -> None:
    if isinstance(entries, list) and len(entries) > most:
        raise exceeded(f"`{param}` has more than {most:,} entries.", param)


def check_schemas(schemas: Iterable[object], param: str) -> None:
    if any(len(json.encode(schema)) > MOST_SCHEMA_BYTES for schema in schemas):
        raise exceeded(f"A schema or a grammar in `{param}` is larger than {MOST_SCHEMA_BYTES >> 10} KiB.", param)


def too_deep() -> InvalidRequest:
    return exceeded(f"The request is nested more than {MOST_DEPTH} levels deep.")


def exceeded(message: str, param: str | None = None) -> InvalidRequest:
    return InvalidRequest(message, param=param, code="limit_exceeded")
