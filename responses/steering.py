"""Steering: input that a client sends over its WebSocket while a response is running."""

from typing import Any

from msgspec import Struct

from responses import wire
from responses.errors import InvalidRequest, Problem
from responses.events import Event
from responses.items import CustomToolCall, FunctionCall, Message, OutputItem
from responses.request import parse_request


class Steer(Struct, omit_defaults=True):
    previous_response_id: str
    id: str | None = None
    input: Any = None  # as it was sent; given back only with a failure


class Accepted(Event):
    steer: Steer


class Pending(Event):
    steer: Steer
    required_input: list[dict[str, str]]
    reason: str = "waiting_for_required_input"


class Failed(Event):
    steer: Steer
    error: Problem


def steering_input(frame: wire.Json) -> list[Message]:
    try:
        items = parse_request({"input": frame.get("input")}).input
    except InvalidRequest as error:
        raise InvalidRequest(str(error), param=error.problem.param, code="invalid_input") from None
    messages = [item for item in items if isinstance(item, Message) and item.role == "user"]
    if not items or len(messages) < len(items):
        raise InvalidRequest("Steering takes one or more user messages.", param="input", code="invalid_input")
    return messages


def owed_results(output: list[OutputItem]) -> list[dict[str, str]]:
    """A stub for the result of each call."""
    return [
        {"type": f"{call.__struct_config__.tag}_output", "call_id": call.call_id, "name": call.name}
        for call in output
        if isinstance(call, FunctionCall | CustomToolCall) and call.status == "completed"
    ]
