"""Who may use the server. With keys, whoever has one. Without, programs on this machine, but no web page."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from litestar.connection import ASGIConnection

from responses.errors import ApiError

Caller = ASGIConnection[Any, Any, Any, Any]


class Unauthorized(ApiError):
    status = 401
    type = "invalid_request_error"
    code = "invalid_api_key"


class Forbidden(ApiError):
    status = 403
    type = "invalid_request_error"
    code = "forbidden"


class Access:
    def __init__(self, keys: Sequence[str] = (), origins: Sequence[str] = ()) -> None:
        self.origins = origins
        self.needs_key = bool(keys)
        self._digests = [_digest(key) for key in keys]

    def owner(self, caller: Caller) -> str:
        """The name under which the caller's data is kept. Raises if the caller may not be served."""
        headers = caller.headers
        if self.needs_key:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            given = _digest(key.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", ""))
            if not sum(hmac.compare_digest(given, digest) for digest in self._digests):
                raise Unauthorized("Send one of the server's keys as `Authorization: Bearer KEY`.")
            return given[:32]
        # A page can point a name of its own at this machine, and then only the Host header gives it away.
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not is_loopback(_hostname(host)):
            raise Forbidden("Without PONDER_API_KEYS, the server answers only under a loopback name.")
        if origin not in (None, f"http://{host}", *self.origins) and "*" not in self.origins:
            raise Forbidden("This web page is not among `server.cors_origins`.")
        return ""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
