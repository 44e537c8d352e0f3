"""Turns pieces into events. Every id, index and rule of order lives in this file.

A response is `created`, `in_progress`, its items one after another, and one terminal event. An item is
`output_item.added`, its part added, deltas, the text done, the part done, and `output_item.done`. At most one
item is open, so only the last can be incomplete. The unstreamed response is the one in the terminal event.
"""

import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import UNSET, structs

from config.settings import ReasoningEvents
from responses import events as ev
from responses.errors import Problem
from responses.items import (
    Compaction,
    CustomToolCall,
    FunctionCall,
    LogProb,
    Message,
    OutputItem,
    OutputText,
    Reasoning,
    ReasoningText,
    Status,
    SummaryText,
    id_prefix,
    new_id,
)
from responses.pieces import Arguments, Call, Close, Piece, Text, Thought
from responses.response import Failure, Incomplete, Response, Usage

_REASONING_EVENTS = {
    "summary": "response.reasoning_summary_text",
    "text": "response.reasoning_text",
    "spec": "response.reasoning",
}


class Builder:
    """Call `start`, `add` and one of the endings, and `take` the events whenever convenient."""

    def __init__(self, response: Response, reasoning_events: ReasoningEvents, seal: Callable[[str], str]) -> None:
        self.response = response
        self._seal = seal
        self._summarises = reasoning_events == "summary"
        self._reasoning = _REASONING_EVENTS[reasoning_events]
        self._events: list[ev.Event] = []
        self._sequence = 0
        self._output: list[OutputItem] = []
        self._open: OutputItem | None = None
        self._text: list[str] = []
        self._logprobs: list[LogProb] = []

    def take(self) -> list[ev.Event]:
        events, self._events = self._events, []
        return events

    def start(self) -> None:
        self._emit(ev.Lifecycle, "response.created", self.response)
        if self.response.status == "queued":
            self._emit(ev.Lifecycle, "response.queued", self.response)
            self.response = structs.replace(self.response, status="in_progress")
        self.keep_alive()

    def keep_alive(self) -> None:
        self._emit(ev.Lifecycle, "response.in_progress", self.response)

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            match piece:
                case Text(text, phase, logprobs):
                    if not isinstance(self._open, Message):
                        self._begin(Message("assistant", [], phase or UNSET))
                    self._logprobs += logprobs
                    self._delta(ev.TextDelta, "response.output_text.delta", text, list(logprobs))
                case Thought(text):
                    if not isinstance(self._open, Reasoning):
                        self._begin(Reasoning())
                    shape = ev.SummaryDelta if self._summarises else ev.ReasoningDelta
                    self._delta(shape, f"{self._reasoning}.delta", text)
                case Arguments(text) if isinstance(self._open, CustomToolCall):
                    self._delta(ev.CallDelta, "response.custom_tool_call_input.delta", text)
                case Arguments(text):
                    self._delta(ev.CallDelta, "response.function_call_arguments.delta", text)
                case Call(name, namespace, custom):
                    self._begin((CustomToolCall if custom else FunctionCall)(new_id("call"), name, namespace or UNSET))
                case Close():
                    self._finish("completed")

    def add_compaction(self, sealed: str) -> None:
        self._begin(Compaction(sealed))

    def complete(self, usage: Usage, *, answers: bool = True) -> None:
        self._finish("completed")
        if answers and all(isinstance(item, Reasoning) for item in self._output):
            self._begin(Message("assistant", []))  # clients expect an answer, if empty
            self._finish("completed")
        self._settle(usage, status="completed", completed_at=int(time.time()))

    def cut_short(self, usage: Usage, reason: str) -> None:
        self._settle(usage, status="incomplete", incomplete_details=Incomplete(reason))

    def cancel(self, usage: Usage | None) -> None:
        self._settle(usage, status="cancelled")

    def fail(self, usage: Usage | None, problem: Problem) -> None:
        failure = Failure(problem.code, problem.message)
        self._settle(usage, status="failed", error=failure, completed_at=None, incomplete_details=None)
        self._emit(ev.Error, "error", problem)

    def end(self) -> None:
        """Announces the ending. Until then `response` can be stored, and the ending changed if that fails."""
        self._events.append(ev.ended(self._sequence, self.response))

    def _settle(self, usage: Usage | None, **ending: Any) -> None:
        self._finish("incomplete")
        self.response = structs.replace(self.response, output=self._output, usage=usage, **ending)

    def _begin(self, item: OutputItem) -> None:
        self._finish("completed")
        item.id, item.status = new_id(id_prefix(item)), "in_progress"
        self._open = item
        self._emit(ev.ItemAdded, "response.output_item.added", len(self._output), item)
        match item:
            case Message():
                self._in_item(ev.ContentPart, "response.content_part.added", OutputText(""))
            case Reasoning() if self._summarises:
                self._in_item(ev.SummaryPart, "response.reasoning_summary_part.added", SummaryText(""))
            case Reasoning():
                self._in_item(ev.ContentPart, "response.content_part.added", ReasoningText(""))

    def _finish(self, status: Status) -> None:
        if self._open is None:
            return
        item = structs.replace(self._open, status=status)  # the added event keeps the empty one
        text, logprobs = "".join(self._text), self._logprobs
        if isinstance(item, Reasoning):
            item.encrypted_content = self._seal(text)  # asked for or not: several clients keep nothing else
        match item:
            case Message():
                item.content = [part := OutputText(text, logprobs=logprobs)]
                self._in_item(ev.TextDone, "response.output_text.done", text, logprobs)
                self._in_item(ev.ContentPart, "response.content_part.done", part)
            case Reasoning() if self._summarises:
                item.content, item.summary = [ReasoningText(text)], [SummaryText(text)]
                self._in_item(ev.SummaryDone, f"{self._reasoning}.done", text)
                self._in_item(ev.SummaryPart, "response.reasoning_summary_part.done", item.summary[0])
            case Reasoning():
                item.content = [ReasoningText(text)]
                self._in_item(ev.ReasoningDone, f"{self._reasoning}.done", text)
                self._in_item(ev.ContentPart, "response.content_part.done", item.content[0])
            case FunctionCall():
                item.arguments = text
                self._in_item(ev.ArgumentsDone, "response.function_call_arguments.done", item.name, text)
            case CustomToolCall():
                item.input = text
                self._in_item(ev.InputDone, "response.custom_tool_call_input.done", text)
        self._emit(ev.ItemDone, "response.output_item.done", len(self._output), item)
        self._output.append(item)
        self._open, self._text, self._logprobs = None, [], []

    def _delta(self, shape: Callable[..., ev.Event], kind: str, text: str, *fields: object) -> None:
        self._text.append(text)
        self._in_item(shape, kind, text, *fields)

    def _in_item(self, shape: Callable[..., ev.Event], kind: str, *fields: object) -> None:
        assert self._open
        self._emit(shape, kind, self._open.id, len(self._output), *fields)

    def _emit(self, shape: Callable[..., ev.Event], kind: str, *fields: object) -> None:
        self._events.append(shape(kind, self._sequence, *fields))
        self._sequence += 1
