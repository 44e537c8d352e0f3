"""/v1/responses over a WebSocket: one response at a time, chains that live in the connection, and steering."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from litestar import WebSocket, websocket
from litestar.exceptions import WebSocketDisconnect
from msgspec import structs

from app.http.context import Context, admit
from app.http.errors import as_api_error
from app.turn.service import Turn
from responses import events as ev
from responses import steering, wire
from responses.errors import ApiError, InvalidRequest
from responses.items import Item, Message, new_id
from responses.request import Request, parse_request
from responses.steering import Steer

Socket = WebSocket[Any, Any, Any]

LIFETIME_SECONDS = 3600
MOST_WAITING = 16  # requests behind the running one, and steers for one response
_CHAINS = 16


@websocket("/v1/responses")
async def connect(socket: Socket) -> None:
    try:
        context = admit(socket)
    except ApiError:
        await socket.close()  # before it is accepted, this answers the handshake with a 403
        return
    await socket.accept()
    session = _Session(socket, context)
    tasks = [asyncio.create_task(session.listen()), asyncio.create_task(session.respond())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(WebSocketDisconnect, OSError):
            done.pop().result()
    finally:
        for task in tasks:
            task.cancel()


@dataclass
class _Known:
    """A response of this connection. `history` is kept only if the store does not have it."""

    request: Request
    turn: Turn | None  # while it runs
    history: Sequence[Item] | None = None
    owed: list[dict[str, str]] = field(default_factory=list)
    steers: list[tuple[Steer, list[Message]]] = field(default_factory=list)


class _Session:
    def __init__(self, socket: Socket, context: Context) -> None:
        self._socket = socket
        self._context = context
        self._waiting: asyncio.Queue[wire.Json] = asyncio.Queue(MOST_WAITING)
        self._known: LRUCache[str, _Known] = LRUCache(_CHAINS)
        self._sequence = -1

    async def listen(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            try:
                frame = wire.decode(message.get("bytes") or (message.get("text") or "").encode())
                if frame.get("type") == "response.steer":
                    await self._steer(frame)
                elif frame.get("type") != "response.create":
                    raise InvalidRequest("`type` must be response.create or response.steer.", param="type")
                elif self._waiting.full():
                    raise InvalidRequest(f"More than {MOST_WAITING} requests are waiting on this connection.")
                else:
                    self._waiting.put_nowait(frame)
            except (ApiError, RecursionError) as error:
                await self._refuse(error)

    async def respond(self) -> None:
        deadline = time.monotonic() + LIFETIME_SECONDS
        while True:
            try:
                frame = await asyncio.wait_for(self._waiting.get(), deadline - time.monotonic())
            except TimeoutError:
                code = "websocket_connection_limit_reached"
                await self._refuse(InvalidRequest("The connection has reached its age limit. Open another.", code=code))
                await self._socket.close()
                return
            try:
                request: Request | None = parse_request(frame)
                while request:
                    request = await self._create(request)
            except (WebSocketDisconnect, OSError):
                raise
            except Exception as error:
                await self._refuse(error)

    async def _create(self, request: Request) -> Request | None:
        """Runs one response. Returns its successor, if it was steered and owes no results."""
        if request.background:
            raise InvalidRequest("`background` cannot be used over a WebSocket.", param="background")
        parent = self._known.get(request.previous_response_id or "") or _Known(request, None)
        parent.owed = []  # so that it takes no more steering
        steered = [message for _, messages in parent.steers for message in messages]
        try:
            request = structs.replace(request, input=[*steered, *request.input], stream=True)
            turn = await self._context.service.begin(request, self._context.owner, parent.history)
        except ApiError as error:
            await self._fail_steers(parent, f"The successor could not be created: {error}")
            self._known.pop(request.previous_response_id or "", None)
            raise
        parent.steers.clear()

        self._known[turn.run.builder.response.id] = known = _Known(request, turn)
        async with contextlib.aclosing(turn.events()) as steps:
            async for step in steps:
                for event in step:
                    await self._send(event)
        return await self._after(known, turn)

    async def _after(self, known: _Known, turn: Turn) -> Request | None:
        response = turn.run.builder.response
        known.turn, known.owed = None, steering.owed_results(response.output)
        known.request = structs.replace(known.request, input=[], previous_response_id=response.id)
        if response.status == "failed":  # a failed continuation takes its parent with it
            await self._fail_steers(known, "The response failed.")
            for id in (response.id, response.previous_response_id or ""):
                self._known.pop(id, None)
        elif not response.store:
            known.history = [*turn.earlier, *turn.given, *response.output]
        if known.owed:
            for steer, _ in list(known.steers):
                await self._send(self._pending(known, steer))
        return known.request if known.steers and not known.owed else None

    async def _steer(self, frame: wire.Json) -> None:
        steer = Steer(str(frame.get("previous_response_id") or ""), input=frame.get("input"))
        known = self._known.get(steer.previous_response_id)
        try:
            messages = steering.steering_input(frame)
            if known is None:
                raise InvalidRequest("There is no such response on this connection.", code="response_not_found")
            if known.turn is None and not known.owed:
                raise InvalidRequest("The response has ended.", code="response_already_completed")
            if known.request.conversation or not known.request.generate:
                raise InvalidRequest("A warm-up or a conversation cannot be steered.", code="steering_not_supported")
            if len(known.steers) >= MOST_WAITING:
                raise InvalidRequest("Too much steering is waiting.", code="too_many_pending_steers")
        except InvalidRequest as error:
            await self._send(steering.Failed("response.steer.failed", 0, steer, error.problem))
            return
        steer.id = new_id("steer")
        known.steers.append((steer, messages))
        turn = known.turn
        if turn:
            turn.run.give_way()
        await self._send(steering.Accepted("response.steer.accepted", 0, structs.replace(steer, input=None)))
        if not turn:
            await self._send(self._pending(known, steer))

    def _pending(self, known: _Known, steer: Steer) -> ev.Event:
        return steering.Pending("response.steer.pending", 0, structs.replace(steer, input=None), known.owed)

    async def _fail_steers(self, known: _Known, reason: str) -> None:
        problem = InvalidRequest(reason, code="successor_creation_failed").problem
        while known.steers:
            await self._send(steering.Failed("response.steer.failed", 0, known.steers.pop(0)[0], problem))

    async def _refuse(self, error: Exception) -> None:
        known = as_api_error(error)
        self._context.service.metrics.refused(known)
        await self._socket.send_text(ev.encode({"type": "error", "status": known.status, "error": known.problem}))

    async def _send(self, event: ev.Event) -> None:
        """Events are numbered here, since those of steering come in between a response's own."""
        self._sequence = event.sequence_number = 0 if event.type == "response.created" else self._sequence + 1
        await self._socket.send_text(ev.encode(event))
