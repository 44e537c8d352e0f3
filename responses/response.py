"""The response object, with the request's settings echoed as the spec's schema admits them."""

import time
from typing import Any, Literal, Self

from msgspec import UNSET, Struct, UnsetType, structs

from config.settings import Sampling
from responses.items import Item, OutputItem, new_id
from responses.request import JsonSchema, Reference, Request, TextOptions
from responses.tools import HostedTool, Tool, ToolChoice

_SPEC_EFFORTS = {"minimal": "low", "max": "xhigh"}


class InputDetails(Struct, frozen=True):
    cached_tokens: int


class OutputDetails(Struct, frozen=True):
    reasoning_tokens: int


class Usage(Struct, frozen=True):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: InputDetails
    output_tokens_details: OutputDetails

    @classmethod
    def count(cls, prompt: int, cached: int, output: int, reasoning: int) -> Self:
        return cls(prompt, output, prompt + output, InputDetails(cached), OutputDetails(reasoning))

    def plus(self, other: Self) -> Self:
        return self.count(
            self.input_tokens + other.input_tokens,
            self.input_tokens_details.cached_tokens + other.input_tokens_details.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.output_tokens_details.reasoning_tokens + other.output_tokens_details.reasoning_tokens,
        )


class Incomplete(Struct, frozen=True):
    reason: str


class Failure(Struct, frozen=True):
    code: str
    message: str


class ReasoningEcho(Struct, frozen=True):
    effort: str | None
    summary: str | None


class Trace(Struct, frozen=True):
    """Only for a request whose `include` has `ponder.trace`. It is not stored."""

    prompt: str
    output: str | None  # none where reasoning is stripped
    dialect: str


class Response(Struct, frozen=True, kw_only=True):
    id: str
    object: Literal["response"] = "response"
    created_at: int
    completed_at: int | None = None
    status: Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"] = "in_progress"
    incomplete_details: Incomplete | None = None
    error: Failure | None = None
    model: str
    output: list[OutputItem] = []
    usage: Usage | None = None
    previous_response_id: str | None = None
    conversation: Reference | UnsetType = UNSET
    instructions: str | None
    tools: list[Tool]
    tool_choice: ToolChoice
    parallel_tool_calls: bool
    max_tool_calls: int | None
    max_output_tokens: int | None
    text: TextOptions
    reasoning: ReasoningEcho
    temperature: float | None
    top_p: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    top_logprobs: int
    truncation: str
    store: bool
    background: bool
    service_tier: str = "default"
    metadata: dict[str, Any]
    safety_identifier: str | None
    prompt_cache_key: str | None
    trace: Trace | UnsetType = UNSET

    @classmethod
    def answering(cls, request: Request, model: str, sampling: Sampling) -> Self:
        text, effort, summary = request.text, request.effort, request.reasoning.summary
        if isinstance(text.format, JsonSchema):
            echo = structs.replace(text.format, schema=None, strict=bool(text.format.strict))
            text = structs.replace(text, format=echo)
        return cls(
            id=new_id("resp"),
            created_at=int(time.time()),
            status="queued" if request.background else "in_progress",
            model=model,
            previous_response_id=request.previous_response_id,
            conversation=request.conversation or UNSET,
            instructions=request.instructions,
            tools=[tool for tool in request.tools if not isinstance(tool, HostedTool)],
            tool_choice=request.tool_choice,
            parallel_tool_calls=request.parallel_tool_calls,
            max_tool_calls=request.max_tool_calls,
            max_output_tokens=request.max_output_tokens,
            text=text,
            reasoning=ReasoningEcho(
                effort and _SPEC_EFFORTS.get(effort, effort), None if summary == "none" else summary
            ),
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            top_logprobs=request.top_logprobs,
            truncation=request.truncation,
            store=request.store,
            background=request.background,
            metadata=request.metadata,
            safety_identifier=request.safety_identifier,
            prompt_cache_key=request.prompt_cache_key,
        )


class Compacted(Struct, tag_field="object", tag="response.compaction"):
    id: str
    created_at: int
    output: list[Item]
    usage: Usage | None
