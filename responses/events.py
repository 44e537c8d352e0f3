"""Streaming events. Each class is one shape; `type` tells apart the events that share it."""

from msgspec import Struct, json

from responses.errors import Problem
from responses.items import LogProb, OutputItem, Part
from responses.response import Response

encode = json.Encoder().encode


class Event(Struct, gc=False):
    type: str
    sequence_number: int


class Lifecycle(Event):
    response: Response


class Ended(Lifecycle):
    """The last event of a response, whatever its status."""


class Error(Event):
    error: Problem


class ItemAdded(Event):
    output_index: int
    item: OutputItem


class ItemDone(Event):
    output_index: int
    item: OutputItem


class InItem(Event):
    item_id: str
    output_index: int


class InContent(InItem, kw_only=True):
    content_index: int = 0


class InSummary(InItem, kw_only=True):
    summary_index: int = 0


class ContentPart(InContent):
    part: Part


class SummaryPart(InSummary):
    part: Part


class TextDelta(InContent):
    delta: str
    logprobs: list[LogProb]


class TextDone(InContent):
    text: str
    logprobs: list[LogProb]


class ReasoningDelta(InContent):
    delta: str


class ReasoningDone(InContent):
    text: str


class SummaryDelta(InSummary):
    delta: str


class SummaryDone(InSummary):
    text: str


class CallDelta(InItem):
    delta: str


class ArgumentsDone(InItem):
    name: str
    arguments: str


class InputDone(InItem):
    input: str


def ended(sequence_number: int, response: Response) -> Ended:
    """The spec has no event for a cancelled response."""
    return Ended(f"response.{response.status.replace('cancelled', 'incomplete')}", sequence_number, response)


def type_of(encoded: bytes) -> bytes:
    """An event's type is its first field."""
    return encoded.split(b'"', 4)[3]
