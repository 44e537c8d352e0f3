"""A Chat Completions request, and the Responses request that it stands for."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, json

from config.settings import Count
from responses import items, limits, tools, wire
from responses.errors import InvalidRequest
from responses.request import (
    Format,
    JsonObject,
    JsonSchema,
    Options,
    PlainText,
    Request,
    TextOptions,
    Verbosity,
)
from responses.tools import ToolMode


class _Url(Struct):
    url: str
    detail: str | None = None


class ImagePart(Struct, tag="image_url"):
    image_url: _Url | str


class FilePart(Struct, tag="file"):
    file: items.InputFile


class ThinkingPart(Struct, tag="thinking"):
    thinking: str | list[items.TextPart]


class _Invoked(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None
    input: str = ""


class ToolCall(Struct):
    id: str = ""
    function: _Invoked | None = None
    custom: _Invoked | None = None


class Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[items.TextPart | items.Refusal | ImagePart | FilePart | ThinkingPart] = ""
    reasoning_content: str = ""
    reasoning: str = ""
    refusal: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str = ""


class Function(Struct, tag="function"):
    function: tools.FunctionTool


class _GrammarFormat(Struct):
    grammar: tools.Grammar | None = None


class _Custom(Struct):
    name: tools.ToolName
    description: str | None = None
    format: _GrammarFormat | None = None


class Custom(Struct, tag="custom"):
    custom: _Custom


class _Allowed(Struct):
    tools: list[Function | Custom]
    mode: ToolMode = "auto"


class AllowedTools(Struct, tag="allowed_tools"):
    allowed_tools: _Allowed


ToolChoice = ToolMode | Function | Custom | AllowedTools


class SchemaFormat(Struct, tag="json_schema"):
    json_schema: JsonSchema


class StreamOptions(Struct, frozen=True):
    include_usage: bool | None = None


class ChatRequest(Options, frozen=True, kw_only=True):
    messages: Annotated[list[Message], Meta(min_length=1)]
    tools: list[Function | Custom] = []
    tool_choice: ToolChoice = "auto"
    response_format: PlainText | JsonObject | SchemaFormat = PlainText()
    verbosity: Verbosity = "medium"
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    n: Annotated[int, Meta(ge=1, le=128)] = 1
    logprobs: bool = False
    stream_options: StreamOptions = StreamOptions()
    modalities: list[Literal["text"]] = []

    def to_request(self) -> Request:
        format = self.response_format
        text: Format = format.json_schema if isinstance(format, SchemaFormat) else format
        return Request(
            **{name: getattr(self, name) for name in Options.__struct_fields__},
            input=[item for message in self.messages for item in _items(message)],
            tools=list(map(_tool, self.tools)),
            tool_choice=_choice(self.tool_choice),
            max_output_tokens=self.max_completion_tokens or self.max_tokens,
            text=TextOptions(text, self.verbosity),
            store=False,
            include=["message.output_text.logprobs"] * self.logprobs,
        )


def parse_chat_request(body: wire.Json) -> ChatRequest:
    body = wire.without_nulls(body)
    if body.get("functions"):
        raise InvalidRequest("`functions` is not supported. Use `tools`.", param="functions")
    if body.get("max_tokens") == -1:  # llama.cpp's clients say "no limit" so
        del body["max_tokens"]
    limits.check_count(body.get("messages"), limits.MOST_ITEMS, "messages")
    limits.check_count(body.get("tools"), limits.MOST_TOOLS, "tools")
    wire.mend_each(body, "messages")
    wire.mend_each(body, "tools", lambda tool: {"type": "function"} | tool)
    return wire.convert(body, ChatRequest)


def _items(message: Message) -> Iterator[items.Item]:
    parts = [items.TextPart(message.content)] if isinstance(message.content, str) else message.content
    content = [_part(part) for part in parts if not isinstance(part, ThinkingPart)]
    if message.role == "tool":
        yield items.FunctionCallOutput(message.tool_call_id, content)
        return
    if message.role == "assistant":
        thoughts = [message.reasoning_content or message.reasoning]
        for thinking in (part.thinking for part in parts if isinstance(part, ThinkingPart)):
            thoughts += [thinking] if isinstance(thinking, str) else [part.text for part in thinking]
        if thought := "".join(thoughts):
            yield items.Reasoning(content=[items.ReasoningText(thought)])
    yield items.Message(message.role, content if message.content else message.refusal)
    for call in message.tool_calls:
        if call.function:
            yield items.FunctionCall(call.id, call.function.name, arguments=_json(call.function.arguments))
        elif call.custom:
            yield items.CustomToolCall(call.id, call.custom.name, input=call.custom.input)
        else:
            raise InvalidRequest("Each of `tool_calls` needs a `function`.", param="messages")


def _json(arguments: str | dict[str, Any] | None) -> str:
    return json.encode(arguments).decode() if isinstance(arguments, dict) else arguments or ""


def _part(part: items.TextPart | items.Refusal | ImagePart | FilePart) -> items.Part:
    match part:
        case ImagePart(_Url(url, detail)):
            return items.InputImage(url, detail or "auto")
        case ImagePart(str(url)):
            return items.InputImage(url)
        case FilePart(file):
            return file
    assert not isinstance(part, ImagePart)
    return part


def _tool(tool: Function | Custom) -> tools.Tool:
    if isinstance(tool, Function):
        return tool.function
    grammar = tool.custom.format and tool.custom.format.grammar
    return tools.CustomTool(tool.custom.name, tool.custom.description, grammar or tools.FreeText())


def _choice(choice: ToolChoice) -> tools.ToolChoice:
    if isinstance(choice, AllowedTools):
        return tools.AllowedTools(list(map(_named, choice.allowed_tools.tools)), choice.allowed_tools.mode)
    return choice if isinstance(choice, str) else _named(choice)


def _named(tool: Function | Custom) -> tools.NamedFunction:
    return tools.NamedFunction(tool.function.name if isinstance(tool, Function) else tool.custom.name)
