"""The routes under /v1/responses."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from litestar import post
from litestar.di import NamedDependency

from app.http.transport import (
    DONE,
    Connection,
    Reply,
    body_of,
    encode,
    event_stream,
    json_reply,
    while_connected,
)
from app.turn.run import Events, final
from app.turn.service import Service
from responses.request import parse_request


@post("/v1/responses")
async def create_response(request: Connection, service: NamedDependency[Service]) -> Reply:
    wanted = parse_request(await body_of(request))
    events = await service.respond(wanted)
    if wanted.stream:
        return event_stream(_frames(events))
    return json_reply(await while_connected(request, final(events)))


async def _frames(events: Events) -> AsyncGenerator[bytes, None]:
    async with aclosing(events):
        async for step in events:
            yield b"".join(b"event: %b\ndata: %b\n\n" % (event.type.encode(), encode(event)) for event in step)
    yield DONE
