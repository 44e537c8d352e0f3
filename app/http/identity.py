"""Gives each request an id, for the log and the `x-request-id` header. A client or a router may bring its own."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from app.watch.logs import request_id
from responses.items import new_id

Application = Callable[[Any, Any, Any], Awaitable[None]]

_HEADER = b"x-request-id"
_HARMLESS = re.compile(rb"[\w.:-]{1,128}")  # in a log


def identified(application: Application) -> Application:
    async def serve(scope: Any, receive: Any, send: Any) -> None:
        given = next((value for name, value in scope.get("headers", ()) if name == _HEADER), b"")
        id = given.decode() if _HARMLESS.fullmatch(given) else new_id("req")
        request_id.set(id)

        def send_with_id(message: Any) -> Any:
            if message["type"] in ("http.response.start", "websocket.accept"):
                message["headers"] = [*message.get("headers", ()), (_HEADER, id.encode())]
            return send(message)

        await application(scope, receive, send_with_id)

    return serve
