"""Bodies in and out: JSON, server-sent events, and noticing that a client has left."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from typing import Any, TypeVar

import litestar
from litestar.background_tasks import BackgroundTask
from litestar.response import Stream

from responses import wire
from responses.errors import ApiError
from responses.events import encode

T = TypeVar("T")
Connection = litestar.Request[Any, Any, Any]
Reply = litestar.Response[Any]

DONE = b"data: [DONE]\n\n"


class ClientLeft(ApiError):
    status = 499  # nobody reads it
    code = "client_left"


async def body_of(connection: Connection) -> wire.Json:
    return wire.decode(await connection.body())


def query_of(connection: Connection, kind: type[T]) -> T:
    return wire.convert(dict(connection.query_params), kind, strict=False)


def json_reply(value: object, status: int = 200) -> Reply:
    return litestar.Response(encode(value), status_code=status, media_type="application/json")


def event_stream(frames: AsyncGenerator[bytes, None]) -> Reply:
    async def close() -> None:  # Litestar just drops the generator when the client leaves
        await frames.aclose()

    headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return Stream(
        frames,
        status_code=200,
        media_type="text/event-stream",
        headers=headers,
        background=BackgroundTask(close),
    )


async def while_connected(connection: Connection, work: Awaitable[T]) -> T:
    """Litestar lets a handler run on after its client has left."""
    task = asyncio.ensure_future(work)
    gone = asyncio.ensure_future(connection.receive())  # the body has been read, so only a disconnect can come
    try:
        await asyncio.wait((task, gone), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientLeft("The client left.")
        return task.result()
    finally:
        task.cancel()
        gone.cancel()
