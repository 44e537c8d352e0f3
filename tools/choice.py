"""What a request demands of the model's answer: which tools it may or must call, how often, and in what format."""

from typing import Self

from msgspec import Struct

from responses.errors import InvalidRequest
from responses.request import JsonObject, JsonSchema, Request
from responses.tools import AllowedTools, NamedFunction, Schema
from tools.toolbox import Function, Toolbox, joined_name


class Demand(Struct, frozen=True):
    allowed: list[Function]
    forbidden: list[str] = []  # in the prompt all the same, so that its prefix stays as it was
    must_call: bool = False
    most_calls: int | None = None
    answer: Schema | None = None

    @classmethod
    def of(cls, request: Request, toolbox: Toolbox) -> Self:
        choice, allowed = request.tool_choice, list(toolbox.functions.values())
        most = request.max_tool_calls if request.parallel_tool_calls else 1
        if isinstance(choice, NamedFunction):
            mode, allowed, most = "required", [_named(choice, toolbox)], 1
        elif isinstance(choice, AllowedTools):
            mode, allowed = choice.mode, [_named(tool, toolbox) for tool in choice.tools]
        else:
            mode = choice
        if mode == "required" and not allowed:
            raise InvalidRequest("`tool_choice` requires a call, but there is no tool to call.", param="tool_choice")
        by_name = {function.name: function for function in allowed if mode != "none"}
        forbidden = [name for name in toolbox.functions if name not in by_name]
        return cls(list(by_name.values()), forbidden, mode == "required", most, _answer_schema(request))


def _named(choice: NamedFunction, toolbox: Toolbox) -> Function:
    if function := toolbox.find(joined_name(choice.name, choice.namespace)):
        return function
    raise InvalidRequest(f"`tool_choice` names {choice.name[:128]!r}, which is not in `tools`.", param="tool_choice")


def _answer_schema(request: Request) -> Schema | None:
    match request.text.format:
        case JsonSchema(schema=None):
            raise InvalidRequest("A `json_schema` format needs a `schema`.", param="text.format.schema")
        case JsonSchema(schema=schema):
            return schema
        case JsonObject():
            return {"type": "object"}
    return None
