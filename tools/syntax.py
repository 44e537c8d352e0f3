"""A model's call syntax, as patterns with placeholders. Parsers, grammars and prompts all read this one value.

Calls are written `start`, `call`, `separator`, `call`, ..., `end`. The shape follows from the patterns:

    envelope   <tool_call>{"name": "{name}", "arguments": {arguments}}</tool_call>
    named      [TOOL_CALLS]{name}[ARGS]{arguments}
    tagged     <invoke name="{name}">{arguments}</invoke>    with <parameter name="{key}">{value}</parameter>
    literal    {name}({arguments})                           with {key}={value} and a quote
"""

import json
from collections.abc import Iterable
from typing import Any, Literal, Self

import regex
from msgspec import Struct, structs

from config.errors import ConfigError
from config.settings import CallPatterns
from reasoning.format import Channels
from reasoning.markers import is_marker, loosely, segments

PLACEHOLDER = regex.compile(r"\{(name|id|index|arguments|key|type|value)\}")
ENVELOPE_START = regex.compile(r"""\{\s*["']""")

# Llama and Phi write these around their calls, though their templates show them bare.
UNRENDERED_OPENERS = ("<|python_tag|>", "<|python_start|>", "functools[")
UNRENDERED_CLOSERS = ("<|python_end|>",)

CDATA = ("<![CDATA[", "]]>")

# What {type} stands for in `typed_argument`.
TYPE_NAMES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object", type(None): "null"}


class Invocation(Struct, frozen=True):
    """A call as a template is given it."""

    name: str
    arguments: dict[str, Any]
    id: str = ""


class Syntax(CallPatterns, frozen=True, kw_only=True):
    other_heads: tuple[str, ...] = ()  # what the model may write in place of `head`, though no template does
    indented: bool = False  # JSON arguments are spread over lines
    cdata: bool = False  # a raw string may stand in a CDATA section

    @property
    def shape(self) -> Literal["envelope", "named", "tagged", "literal"]:
        if self.argument:
            return "literal" if self.quote else "tagged"
        return "envelope" if ENVELOPE_START.search(self.head) else "named"

    @property
    def head(self) -> str:
        return self.call.partition("{arguments}")[0]

    @property
    def tail(self) -> str:
        return self.call.partition("{arguments}")[2]

    @property
    def nests(self) -> bool:
        """A raw value's closer names its key, so values can stand inside one another."""
        return "{key}" in self.argument.partition("{value}")[2]

    @property
    def lead(self) -> str:
        """What every group of calls begins with."""
        return PLACEHOLDER.split(self.start + self.call)[0]

    @property
    def marker(self) -> str:
        """The start of the lead, if it shows that a call is meant. A mere bracket does not."""
        return next((segment for segment in segments(self.lead)[:1] if len(segment) > 1), "")

    @property
    def texts(self) -> tuple[str, ...]:
        """All the markup that a call can hold."""
        patterns = (self.start, self.call, self.separator, self.end, self.argument, self.typed_argument)
        return (*patterns, self.quote, *self.other_heads, *UNRENDERED_OPENERS, *UNRENDERED_CLOSERS)

    @property
    def recipient_prefix(self) -> str:
        """What stands before the tool's name where a header addresses it."""
        return found[1] if (found := regex.search(r"\bto=(\S*?)\{name\}", self.call)) else ""

    def naming(self, name: str) -> str:
        """The start of a group of calls, up to the character after the first call's name."""
        before, _, after = (self.start + self.head).partition("{name}")
        return before + name + after[:1]

    def ids_in(self, calls: str) -> list[str]:
        """The ids or numbers that written calls give themselves."""
        found = regex.search(r"([^{}]*)\{(?:id|index)\}([^{}]?)", self.call)
        return regex.findall(rf"{loosely(found[1])}([\w-]+){regex.escape(found[2])}", calls) if found else []

    def check(self) -> None:
        """Refuses a syntax that could not be parsed."""
        used = PLACEHOLDER.findall
        arguments = filter(None, (self.argument, self.typed_argument))
        around = used(self.start + self.call + self.separator + self.end)
        if "name" not in used(self.call if self.shape == "envelope" else self.head):
            raise ConfigError("`tools.syntax.call` needs {name}, before {arguments} unless both are in one object.")
        if around.count("arguments") > 1 or {"key", "type", "value"} & set(around):
            raise ConfigError("`tools.syntax.call` has {arguments} once; {key} and {value} belong in `argument`.")
        if any(used(fill(argument, type=""))[:2] != ["key", "value"] for argument in arguments):
            raise ConfigError("`tools.syntax.argument` needs {key} and then {value}.")
        if self.shape == "tagged" and self.argument.endswith("{value}"):
            raise ConfigError("`tools.syntax.argument` needs a closer after {value}, or else a `quote`.")

    def inside(self, channels: Channels) -> Self:
        """The syntax of a block's body: the splitter reads the header and the end."""
        header = regex.compile(rf"(?s)(?:{regex.escape(channels.start)})?+.*?(?:{channels.header_pattern})")
        start, call = self.start, self.call
        if found := header.match(start):
            start = start[found.end() :]
        elif found := header.match(call):
            start, call = "", call[found.end() :]
        call, separator, end = (text.partition(channels.end)[0] for text in (call, self.separator, self.end))
        return structs.replace(self, start=start, call=call, separator=separator, end=end)

    def write(self, calls: Iterable[Invocation]) -> str:
        written = (
            fill(self.call, name=c.name, id=c.id, index=str(i), arguments=self._arguments(c.arguments))
            for i, c in enumerate(calls)
        )
        return self.start + self.separator.join(written) + self.end

    def argument_for(self, is_string: bool) -> str:
        return self.argument if is_string else self.typed_argument or self.argument

    def _arguments(self, arguments: dict[str, Any]) -> str:
        if not self.argument:
            return dumps(arguments)
        return self.argument_separator.join(self._argument(key, value) for key, value in arguments.items())

    def _argument(self, key: str, value: Any) -> str:
        pattern = self.argument_for(isinstance(value, str))
        return fill(pattern, key=key, type=TYPE_NAMES.get(type(value), "string"), value=self._value(value))

    def _value(self, value: Any) -> str:
        match value:
            case str() if not self.quote or is_marker(self.quote):
                return self.quote + value + self.quote
            case list() if is_marker(self.quote):
                return f"[{','.join(map(self._value, value))}]"
            case dict() if is_marker(self.quote):
                return f"{{{','.join(f'{key}:{self._value(entry)}' for key, entry in value.items())}}}"
        return dumps(value)


def fill(pattern: str, **values: str) -> str:
    return PLACEHOLDER.sub(lambda placeholder: values.get(placeholder[1], placeholder[0]), pattern)


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
