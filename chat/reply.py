"""Responses as a chat completion, and their events as its chunks. Each response is one choice."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from config.settings import ReasoningField
from responses import events as ev
from responses.items import CustomToolCall, FunctionCall, LogProb, Message, OutputText, Reasoning
from responses.response import Response

FinishReason = Literal["stop", "length", "tool_calls"]

_BETWEEN_ITEMS = "\n\n"  # chat has one field where a response may have several items


class Invoked(Struct, omit_defaults=True):
    name: str | None = None
    arguments: str | None = None
    input: str | None = None


class ToolCall(Struct, omit_defaults=True):
    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: Invoked | None = None
    custom: Invoked | None = None


class Said(Struct, omit_defaults=True):
    """A whole message, or a delta of one."""

    role: str | None = None
    content: str | UnsetType | None = UNSET
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] = []


class LogProbs(Struct):
    content: list[LogProb]
    refusal: None = None


class Choice(Struct):
    index: int
    message: Said
    logprobs: LogProbs | None
    finish_reason: FinishReason


class ChunkChoice(Struct):
    index: int
    delta: Said
    logprobs: LogProbs | None = None
    finish_reason: FinishReason | None = None


class Usage(Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: dict[str, int]
    completion_tokens_details: dict[str, int]


class _Heading(Struct, tag_field="object"):
    id: str
    created: int
    model: str


class Completion(_Heading, tag="chat.completion"):
    choices: list[Choice]
    usage: Usage


class Chunk(_Heading, tag="chat.completion.chunk"):
    choices: list[ChunkChoice]
    usage: Usage | UnsetType = UNSET


def to_completion(responses: Sequence[Response], field: ReasoningField, logprobs: bool) -> Completion:
    choices = []
    for index, response in enumerate(responses):
        messages = [item for item in response.output if isinstance(item, Message)]
        parts = [part for message in messages for part in message.content if isinstance(part, OutputText)]
        thoughts = [item.text for item in response.output if isinstance(item, Reasoning)]
        calls = [_call(item) for item in response.output if isinstance(item, FunctionCall | CustomToolCall)]
        said = _thought(_BETWEEN_ITEMS.join(thoughts) or None, field)
        said.role, said.tool_calls = "assistant", calls
        said.content = _BETWEEN_ITEMS.join(part.text for part in parts) or (None if calls else "")
        odds = LogProbs([entry for part in parts for entry in part.logprobs]) if logprobs else None
        choices.append(Choice(index, said, odds, _finish_reason(response)))
    return Completion(*_heading(responses[0]), choices, _usage(responses))


class Projection:
    """Projects the events of several responses onto one stream of chunks."""

    def __init__(self, field: ReasoningField) -> None:
        self._field = field
        self._heading = ("", 0, "")
        self._kinds: dict[int, list[type]] = {}  # of each choice's items so far
        self._ended: list[Response] = []

    def chunks(self, index: int, events: Iterable[ev.Event]) -> Iterator[Chunk]:
        for event in events:
            if choice := self._choice(index, event):
                yield Chunk(*self._heading, [choice])

    def usage_chunk(self) -> Chunk:
        return Chunk(*self._heading, [], _usage(self._ended))

    def _choice(self, index: int, event: ev.Event) -> ChunkChoice | None:
        match event:
            case ev.TextDelta(delta=delta, logprobs=logprobs):
                return ChunkChoice(index, Said(content=delta), LogProbs(logprobs) if logprobs else None)
            case ev.SummaryDelta(delta=delta) | ev.ReasoningDelta(delta=delta):
                return ChunkChoice(index, _thought(delta, self._field))
            case ev.CallDelta(delta=delta):
                call = ToolCall(self._last_call(index))
                if self._kinds[index][-1] is CustomToolCall:
                    call.custom = Invoked(input=delta)
                else:
                    call.function = Invoked(arguments=delta)
                return ChunkChoice(index, Said(tool_calls=[call]))
            case ev.ItemAdded(item=item):
                is_another = type(item) in self._kinds[index]
                self._kinds[index].append(type(item))
                if isinstance(item, FunctionCall | CustomToolCall):
                    return ChunkChoice(index, Said(tool_calls=[_call(item, self._last_call(index))]))
                if is_another and isinstance(item, Reasoning):
                    return ChunkChoice(index, _thought(_BETWEEN_ITEMS, self._field))
                return ChunkChoice(index, Said(content=_BETWEEN_ITEMS)) if is_another else None
            case ev.Ended(response=response):
                self._ended.append(response)
                return ChunkChoice(index, Said(), finish_reason=_finish_reason(response))
            case ev.Lifecycle(type="response.created", response=response):
                self._heading = self._heading if self._kinds else _heading(response)
                self._kinds[index] = []
                return ChunkChoice(index, Said("assistant", ""))
            case ev.Lifecycle(sequence_number=number) if number > 1:  # a keep-alive
                return ChunkChoice(index, Said())
        return None

    def _last_call(self, index: int) -> int:
        return sum(kind in (FunctionCall, CustomToolCall) for kind in self._kinds[index]) - 1


def _heading(response: Response) -> tuple[str, int, str]:
    return response.id.replace("resp_", "chatcmpl-"), response.created_at, response.model


def _thought(text: str | None, field: ReasoningField) -> Said:
    return Said(
        reasoning_content=None if field == "reasoning" else text,
        reasoning=None if field == "reasoning_content" else text,
    )


def _call(item: FunctionCall | CustomToolCall, index: int | None = None) -> ToolCall:
    if isinstance(item, CustomToolCall):
        return ToolCall(index, item.call_id, "custom", custom=Invoked(item.name, input=item.input))
    return ToolCall(index, item.call_id, "function", Invoked(item.name, item.arguments))


def _finish_reason(response: Response) -> FinishReason:
    if response.status == "incomplete":
        return "length"
    called = any(isinstance(item, FunctionCall | CustomToolCall) for item in response.output)
    return "tool_calls" if called else "stop"


def _usage(responses: Sequence[Response]) -> Usage:
    """The choices share one prompt, which is counted once."""
    usages = [response.usage for response in responses if response.usage]
    prompt, written = usages[0].input_tokens, sum(usage.output_tokens for usage in usages)
    cached = min(usage.input_tokens_details.cached_tokens for usage in usages)
    reasoning = sum(usage.output_tokens_details.reasoning_tokens for usage in usages)
    return Usage(prompt, written, prompt + written, {"cached_tokens": cached}, {"reasoning_tokens": reasoning})
