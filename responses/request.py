"""The request, which both APIs lead to. Unknown fields are ignored."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from config.settings import Budget, Count, Effort, Sampling
from responses import limits, wire
from responses.errors import InvalidRequest
from responses.items import Item, ItemReference
from responses.tools import Schema, Tool, ToolChoice

Verbosity = Literal["low", "medium", "high"]
Stop = Annotated[str, Meta(max_length=256)]


class PlainText(Struct, tag="text", frozen=True):
    pass


class JsonObject(Struct, tag="json_object", frozen=True):
    pass


class JsonSchema(Struct, tag="json_schema", frozen=True):
    schema: Schema | None = None
    name: str = "response"
    description: str | None = None
    strict: bool | None = None


Format = PlainText | JsonObject | JsonSchema


class TextOptions(Struct, frozen=True):
    format: Format = PlainText()
    verbosity: Verbosity = "medium"


class ReasoningOptions(Struct, frozen=True):
    effort: Effort | None = None
    summary: Literal["auto", "concise", "detailed", "none"] | None = None
    max_tokens: Budget | None = None
    enabled: bool | None = None


class Thinking(Struct, frozen=True):
    """The switch as DeepSeek's, Z.ai's and Anthropic's clients spell it."""

    type: Literal["enabled", "disabled", "adaptive"] = "enabled"
    budget_tokens: Budget | None = None


class Reference(Struct, frozen=True):
    id: str


class Options(Sampling, frozen=True, kw_only=True):
    """The fields that both APIs spell alike."""

    model: str | None = None
    stream: bool = False
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    stop: Stop | Annotated[list[Stop], Meta(max_length=64)] = []
    logit_bias: dict[int, Annotated[float, Meta(ge=-100, le=100)]] = {}
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0
    parallel_tool_calls: bool = True
    reasoning: ReasoningOptions = ReasoningOptions()
    reasoning_effort: Effort | None = None
    enable_thinking: bool | None = None
    think: bool | Effort | None = None  # Ollama's spelling, which Open WebUI's toggle sends to any server
    thinking: bool | Thinking | None = None
    thinking_budget: Annotated[int, Meta(ge=-1, lt=2**31)] = -1
    chat_template_kwargs: dict[str, Any] = {}
    template_vars: dict[str, Any] = {}
    continue_final_message: bool = True


class Request(Options, frozen=True, kw_only=True):
    input: list[Item | ItemReference] = []
    previous_response_id: str | None = None
    conversation: Reference | None = None
    store: bool = True
    background: bool = False
    generate: bool = True  # false: only warm the cache up
    truncation: Literal["auto", "disabled"] = "disabled"
    instructions: str | None = None
    tools: list[Tool] = []
    tool_choice: ToolChoice = "auto"
    max_tool_calls: Count | None = None
    max_output_tokens: Count | None = None
    text: TextOptions = TextOptions()
    include: list[str] = []
    metadata: dict[str, Any] = {}
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None

    @property
    def variables(self) -> dict[str, Any]:
        return self.template_vars | self.chat_template_kwargs

    @property
    def effort(self) -> Effort | None:
        return self.reasoning.effort or self.reasoning_effort or (self.think if isinstance(self.think, str) else None)

    @property
    def thinks(self) -> bool | None:
        """The thinking switch, however it was spelt. None: the request does not say."""
        switches = (
            self.variables.get("enable_thinking"),
            self.variables.get("thinking"),
            self.enable_thinking,
            self.think,
            self.thinking.type != "disabled" if isinstance(self.thinking, Thinking) else self.thinking,
            self.reasoning.enabled,
            self.effort and self.effort != "none",
        )
        return next((switch for switch in switches if isinstance(switch, bool)), None)

    @property
    def budget(self) -> int | None:
        """The most tokens that the model may think for, however it was spelt."""
        budgets = (
            self.reasoning.max_tokens,
            self.thinking_budget,
            self.thinking.budget_tokens if isinstance(self.thinking, Thinking) else None,
        )
        return next((budget for budget in budgets if budget is not None and budget >= 0), None)

    @property
    def stops(self) -> list[str]:
        return [stop for stop in ([self.stop] if isinstance(self.stop, str) else self.stop) if stop]

    @property
    def wants_logprobs(self) -> bool:
        return self.top_logprobs > 0 or "message.output_text.logprobs" in self.include


def parse_request(body: wire.Json) -> Request:
    """Reads a request as clients really send it, which is looser than the spec's schema."""
    body = wire.without_nulls(body)
    if isinstance(body.get("input"), str):
        body["input"] = [{"role": "user", "content": body["input"]}]
    if isinstance(body.get("conversation"), str):
        body["conversation"] = {"id": body["conversation"]}
    for field in ("prompt", "context_management"):
        if body.get(field):
            raise InvalidRequest(f"`{field}` is not supported.", param=field, code="unsupported_parameter")
    limits.check_count(body.get("input"), limits.MOST_ITEMS, "input")
    limits.check_count(body.get("tools"), limits.MOST_TOOLS, "tools")
    wire.mend_each(body, "input", typed_item)
    wire.mend_each(body, "tools", _known_tool)
    request = wire.convert(body, Request)
    if request.conversation and request.previous_response_id:
        raise InvalidRequest("Give `conversation` or `previous_response_id`, not both.", param="conversation")
    if not request.store and (request.background or request.conversation):
        raise InvalidRequest("A background response, or one in a conversation, has to be stored.", param="store")
    return request


def typed_item(item: wire.Json) -> wire.Json:
    item.setdefault("type", "item_reference" if item.keys() == {"id"} else "message")
    for parts in ("content", "summary", "output"):
        wire.mend_each(item, parts)
    wire.mend_each(item, "tools", _known_tool)
    return item


def _known_tool(tool: wire.Json) -> wire.Json:
    kind = tool.setdefault("type", "function")
    if isinstance(kind, str) and kind not in ("function", "custom", "namespace"):
        return {"type": "hosted", "kind": kind}
    wire.mend_each(tool, "tools", _known_tool)
    return tool
