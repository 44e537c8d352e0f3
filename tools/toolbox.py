"""A request's tools as the model sees them: a flat list of functions.

A tool in a namespace gets a joined name, and a custom tool becomes a function of one string. Calls are turned
back on their way out, and turned again when the client replays them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from responses import wire
from responses.items import CustomToolCall, FunctionCall, paragraphs
from responses.pieces import Call
from responses.tools import CustomTool, FunctionTool, Grammar, HostedTool, NamespaceTool, Schema, Tool
from tools.values import transcode

CUSTOM_KEY = "input"

_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {CUSTOM_KEY: {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": [CUSTOM_KEY],
    "additionalProperties": False,
}


class Function(Struct, frozen=True):
    name: str
    description: str
    parameters: Schema
    call: Call  # how the client knows it
    strict: bool = False
    grammar: Grammar | None = None


def joined_name(name: str, namespace: object) -> str:
    return f"{namespace}__{name}" if namespace else name


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.functions = {function.name: function for function in _flatten(tools)}

    def __bool__(self) -> bool:
        return bool(self.functions)

    def find(self, name: str) -> Function | None:
        """Models sometimes leave out a namespace, which is harmless where only one tool has the name."""
        if function := self.functions.get(name):
            return function
        namesakes = [function for function in self.functions.values() if function.call.name == name]
        return namesakes[0] if len(namesakes) == 1 else None


def replayed_arguments(call: FunctionCall | CustomToolCall) -> dict[str, Any]:
    """Broken arguments are shown as well as they can be: the client resends them on every turn."""
    if isinstance(call, CustomToolCall):
        return {CUSTOM_KEY: call.input}
    for ending in (None, "", "}", '"}'):
        json, whole = (call.arguments or "{}", True) if ending is None else transcode(call.arguments + ending)
        try:
            if whole and isinstance(arguments := wire.loads(json.encode()), dict):
                return arguments
        except (msgspec.DecodeError, RecursionError):
            continue
    return {CUSTOM_KEY: call.arguments}


def _flatten(tools: Iterable[Tool], namespace: str | None = None, about: str = "") -> Iterator[Function]:
    for tool in tools:
        match tool:
            case HostedTool():
                continue
            case NamespaceTool():
                yield from _flatten(tool.tools, tool.name, tool.description or "")
            case FunctionTool():
                yield Function(
                    joined_name(tool.name, namespace),
                    paragraphs(about, tool.description),
                    tool.parameters or {"type": "object", "properties": {}},
                    Call(tool.name, namespace),
                    strict=bool(tool.strict),
                )
            case CustomTool():
                grammar = tool.format if isinstance(tool.format, Grammar) else None
                rule = f"The input must follow this {grammar.syntax} grammar:\n{grammar.definition}" if grammar else ""
                yield Function(
                    joined_name(tool.name, namespace),
                    paragraphs(about, tool.description, rule),
                    _CUSTOM_PARAMETERS,
                    Call(tool.name, namespace, custom=True),
                    grammar=grammar,
                )
        about = ""  # a namespace is described once, with its first tool
