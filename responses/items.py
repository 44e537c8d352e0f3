"""Items: what a conversation is made of, on its way in and on its way out."""

import secrets
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from responses.tools import Tool

Role = Literal["user", "assistant", "system", "developer"]
Status = Literal["in_progress", "completed", "incomplete"]
Phase = Literal["commentary", "final_answer"]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


class TopLogProb(Struct):
    token: str
    logprob: float
    bytes: list[int]


class LogProb(TopLogProb):
    top_logprobs: list[TopLogProb] = []


class TextPart(Struct, tag="text"):
    text: str


class InputText(TextPart, tag="input_text"):
    pass


class OutputText(TextPart, tag="output_text"):
    annotations: list[Any] = []
    logprobs: list[LogProb] = []


class SummaryText(TextPart, tag="summary_text"):
    pass


class ReasoningText(TextPart, tag="reasoning_text"):
    pass


class Refusal(Struct, tag="refusal"):
    refusal: str


class InputImage(Struct, tag="input_image"):
    image_url: str | None = None
    detail: str = "auto"


class InputFile(Struct, tag="input_file", omit_defaults=True):
    filename: str = ""
    file_data: str | None = None


AnyText = TextPart | InputText | OutputText | SummaryText | ReasoningText
Part = AnyText | Refusal | InputImage | InputFile


class BaseItem(Struct, kw_only=True):
    """Clients may leave out an item's id. What Ponder writes always has one."""

    id: str = ""
    status: Status = "completed"


class Message(BaseItem, tag="message"):
    role: Role
    content: str | list[Part] = ""
    phase: Phase | UnsetType = UNSET


class Reasoning(BaseItem, tag="reasoning"):
    summary: list[AnyText] = []
    content: list[AnyText] = []
    encrypted_content: str | UnsetType = UNSET

    @property
    def text(self) -> str:
        return "".join(p.text for p in self.content) or "\n\n".join(p.text for p in self.summary)


class ToolCall(BaseItem):
    call_id: str
    name: str
    namespace: str | UnsetType = UNSET


class FunctionCall(ToolCall, tag="function_call"):
    arguments: str = ""


class CustomToolCall(ToolCall, tag="custom_tool_call"):
    input: str = ""


class FunctionCallOutput(BaseItem, tag="function_call_output"):
    call_id: str
    output: str | list[Part] = ""


class CustomToolCallOutput(FunctionCallOutput, tag="custom_tool_call_output"):
    pass


class Compaction(BaseItem, tag="compaction"):
    encrypted_content: str


class CompactionTrigger(BaseItem, tag="compaction_trigger"):
    """Last in the input, it asks for a `Compaction` of the rest in place of an answer."""


class AdditionalTools(BaseItem, tag="additional_tools"):
    tools: list[Tool]


class ItemReference(Struct, tag="item_reference"):
    id: str


OutputItem = Message | Reasoning | FunctionCall | CustomToolCall | Compaction
Item = OutputItem | FunctionCallOutput | CustomToolCallOutput | CompactionTrigger | AdditionalTools

_ID_PREFIXES = {
    Message: "msg",
    Reasoning: "rs",
    FunctionCall: "fc",
    CustomToolCall: "ctc",
    FunctionCallOutput: "fco",
    Compaction: "cmp",
}


def id_prefix(item: BaseItem) -> str:
    return _ID_PREFIXES.get(type(item), "item")
