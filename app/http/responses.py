"""The routes under /v1/responses."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from litestar import delete, get, post
from litestar.params import FromPath
from msgspec import Struct, structs

from app.history.opening import standing
from app.http.context import Context, admit
from app.http.transport import DONE, Connection, Reply, body_of, event_stream, json_reply, query_of, while_connected
from app.store import responses
from app.turn.live import Lines
from app.turn.run import Events, final
from responses import events as ev
from responses.conversation import Deleted, Page, Paging, listed
from responses.errors import InvalidRequest
from responses.items import CompactionTrigger, id_prefix, new_id
from responses.request import Request, parse_request
from responses.response import Compacted, Response


class _Retrieval(Struct):
    stream: bool = False
    starting_after: int = -1


class Counted(Struct, tag_field="object", tag="response.input_tokens"):
    input_tokens: int


@post("/v1/responses", takes=Request, gives=Response, streams=True)
async def create(request: Connection) -> Reply:
    """A response, as JSON or as server-sent events. A GET with an upgrade opens a WebSocket in its place."""
    context = admit(request)
    return await while_connected(request, _respond(context, parse_request(await body_of(request))))


@get("/v1/responses/{id:str}", query=_Retrieval, gives=Response, streams=True)
async def retrieve(request: Connection, id: FromPath[str]) -> Reply:
    """A stored response, or the events of a background one."""
    context, query = admit(request), query_of(request, _Retrieval)
    if query.stream:
        return event_stream(
            _replayed(await context.background.follow(id, context.owner, max(query.starting_after, -1)))
        )
    return json_reply(await context.background.response(id, context.owner))


@delete("/v1/responses/{id:str}", status_code=200, gives=Deleted)
async def remove(request: Connection, id: FromPath[str]) -> Reply:
    """Delete a response. Those that continue it keep their history."""
    context = admit(request)
    await context.background.forget(id, context.owner)
    return json_reply(Deleted(id, "response.deleted"))


@post("/v1/responses/{id:str}/cancel", gives=Response)
async def cancel(request: Connection, id: FromPath[str]) -> Reply:
    """Cancel a background response."""
    context = admit(request)
    return json_reply(await context.background.cancel(id, context.owner))


@get("/v1/responses/{id:str}/input_items", query=Paging, gives=Page)
async def input_items(request: Connection, id: FromPath[str]) -> Reply:
    """All of a response's input, that of its chain included."""
    context, paging = admit(request), query_of(request, Paging)
    store = context.service.store
    return json_reply(paging.page(await store.read(responses.input_items, store.key(id, context.owner))))


@post("/v1/responses/input_tokens", takes=Request, gives=Counted)
async def input_tokens(request: Connection) -> Reply:
    """Count the tokens of a request's prompt."""
    context, wanted = admit(request), parse_request(await body_of(request))
    return json_reply(Counted(await while_connected(request, context.service.count(wanted, context.owner))))


@post("/v1/responses/compact", takes=Request, gives=Compacted)
async def compact(request: Connection) -> Reply:
    """Replace a history with a sealed summary of it."""
    context = admit(request)
    wanted = parse_request(await body_of(request))
    if wanted.model is None or not (wanted.input or wanted.previous_response_id):
        field = "input" if wanted.model else "model"
        raise InvalidRequest(f"`{field}` is required.", param=field, code="missing_required_parameter")
    wanted = structs.replace(wanted, input=[*wanted.input, CompactionTrigger()], store=False, generate=True)
    wanted = structs.replace(wanted, stream=False, background=False)
    turn = await while_connected(request, context.service.begin(wanted, context.owner))
    response = await while_connected(request, final(turn.events()))
    kept = [
        structs.replace(listed(item), id=new_id(id_prefix(item))) for item in standing([*turn.earlier, *turn.given])
    ]
    return json_reply(Compacted(response.id, response.created_at, [*kept, *response.output], response.usage))


ROUTES = [create, retrieve, remove, cancel, input_items, input_tokens, compact]


async def _respond(context: Context, wanted: Request) -> Reply:
    turn = await context.service.begin(wanted, context.owner)
    id = turn.run.builder.response.id
    if wanted.background:
        reply = json_reply(await context.background.start(turn))
        if wanted.stream:
            reply = event_stream(_replayed(await context.background.follow(id, context.owner, -1)))
    else:
        reply = event_stream(_frames(turn.events())) if wanted.stream else json_reply(await final(turn.events()))
    reply.set_header("x-response-id", id)  # from which a router learns where to send what continues it
    return reply


async def _frames(events: Events) -> AsyncGenerator[bytes, None]:
    async with aclosing(events):
        async for step in events:
            yield b"".join(_frame(event.type.encode(), ev.encode(event)) for event in step)
    yield DONE


async def _replayed(batches: Lines) -> AsyncGenerator[bytes, None]:
    async with aclosing(batches):
        async for lines in batches:
            yield b"".join(_frame(ev.type_of(line), line) for line in lines)
    yield DONE


def _frame(kind: bytes, event: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind, event)
