"""Request bodies: bytes to JSON and JSON to structs, with errors that name the field."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from responses import limits
from responses.errors import InvalidRequest

Json = dict[str, Any]
T = TypeVar("T")

_SURROGATES = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_LOCATION = re.compile(r"(?:`key` in )?`\$\.?(.*)`")
_MISSING = re.compile(r"Object missing required field `(.*)`")


def loads(data: bytes) -> Any:
    """Half an emoji becomes U+FFFD: a client that cut a string there resends it on every turn."""
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        return msgspec.json.decode(_SURROGATES.sub(lambda m: rb"\ufffd" if m[1] else m[0], data))


def decode(data: bytes) -> Json:
    limits.check_punctuation(data)
    try:
        body = loads(data)
    except RecursionError:
        raise limits.too_deep() from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(body, dict):
        raise InvalidRequest("The body must be a JSON object.", code="invalid_json")
    limits.check_depth(body)
    return body


def without_nulls(fields: Json) -> Json:
    """Clients send null for whatever they leave unset."""
    return {key: value for key, value in fields.items() if value is not None}


def mend_each(parent: Json, key: str, mend: Callable[[Json], Json] = lambda fields: fields) -> None:
    """Drops nulls from the objects in a list and mends them. Anything else is for `convert` to refuse."""
    if isinstance(entries := parent.get(key), list):
        parent[key] = [mend(without_nulls(e)) if isinstance(e, dict) else e for e in entries]


def convert(body: Json, kind: type[T], *, strict: bool = True) -> T:
    try:
        return msgspec.convert(body, kind, strict=strict, str_keys=True)
    except msgspec.ValidationError as error:
        reason, _, where = str(error).partition(" - at ")
        path = location[1] if (location := _LOCATION.fullmatch(where)) else ""
        if missing := _MISSING.fullmatch(reason):
            path = f"{path}.{missing[1]}".lstrip(".")
            raise InvalidRequest(f"`{path}` is required.", param=path, code="missing_required_parameter") from None
        raise InvalidRequest(f"`{path}`: {reason[:200]}.", param=path) from None
