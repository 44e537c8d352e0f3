"""/v1/chat/completions: the same pipeline, with a projection on each side."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from litestar import post
from msgspec import structs

from app.http.context import Context, admit
from app.http.transport import (
    DONE,
    Connection,
    Reply,
    body_of,
    event_stream,
    json_reply,
    while_connected,
)
from app.turn.run import Events, outcome
from chat.reply import Completion, Projection, to_completion
from chat.request import ChatRequest, parse_chat_request
from responses import events as ev
from responses.errors import ApiError
from responses.response import Response

Steps = AsyncGenerator[tuple[int, list[ev.Event]], None]

_PARAMS = {"input": "messages", "text.format": "response_format", "text.format.schema": "response_format"}


@post("/v1/chat/completions", takes=ChatRequest, gives=Completion, streams=True)
async def create_completion(request: Connection) -> Reply:
    """Chat Completions. Nothing is stored."""
    context = admit(request)
    return await while_connected(request, _complete(context, parse_chat_request(await body_of(request))))


async def _complete(context: Context, chat: ChatRequest) -> Reply:
    wanted = chat.to_request()
    try:
        turns = await context.service.choices(wanted, context.owner, chat.n)
    except ApiError as error:
        error.problem = structs.replace(
            error.problem, param=_PARAMS.get(error.problem.param or "", error.problem.param)
        )
        raise
    steps = _interleaved([turn.events() for turn in turns])
    field = turns[0].profile.settings.chat.reasoning_field
    if chat.stream:
        return event_stream(_frames(steps, Projection(field), bool(chat.stream_options.include_usage)))
    return json_reply(to_completion(await _drained(steps), field, wanted.wants_logprobs))


async def _frames(steps: Steps, projection: Projection, with_usage: bool) -> AsyncGenerator[bytes, None]:
    async with aclosing(steps):
        async for index, step in steps:
            error = next((event.error for event in step[-2:] if isinstance(event, ev.Error)), None)
            chunks = projection.chunks(index, step[:-1] if error else step)
            if data := b"".join(b"data: %b\n\n" % ev.encode(chunk) for chunk in chunks):
                yield data
            if error:
                yield b"data: %b\n\n" % ev.encode({"error": error})
                break
        else:
            if with_usage:
                yield b"data: %b\n\n" % ev.encode(projection.usage_chunk())
    yield DONE


async def _drained(steps: Steps) -> list[Response]:
    async with aclosing(steps):
        ended = {index: outcome(step[-1]) async for index, step in steps if isinstance(step[-1], ev.Ended)}
    return [ended[index] for index in sorted(ended)]


async def _interleaved(choices: Sequence[Events]) -> Steps:
    """The steps of all choices as they come, each with its choice's index."""
    if len(choices) == 1:
        async with aclosing(choices[0]) as events:
            async for step in events:
                yield 0, step
        return
    queue: asyncio.Queue[tuple[int, list[ev.Event]]] = asyncio.Queue(1)

    async def pump(index: int, events: Events) -> None:
        async with aclosing(events):
            async for step in events:
                await queue.put((index, step))

    pumps = [asyncio.create_task(pump(index, events)) for index, events in enumerate(choices)]
    try:
        running = len(pumps)
        while running:
            index, step = await queue.get()
            running -= isinstance(step[-1], ev.Ended)
            yield index, step
    finally:
        for task in pumps:
            task.cancel()
