"""A model's own Jinja chat template, sandboxed, and rendered as transformers renders it."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from app.prompt.shield import ESCAPE, PICTURE
from config.errors import ConfigError

Messages = list[dict[str, Any]]


class Refused(Exception):
    """The template would not, or could not, render its input."""


class Template:
    """`sources` has a `default`, and may have a `tool_use` for requests with tools."""

    def __init__(self, sources: Mapping[str, str], special_tokens: Mapping[str, str]) -> None:
        used = {name: sources[name] for name in ("default", "tool_use") if name in sources}
        if not used:
            raise ConfigError("The model has no default chat template. Name one with `template.file`.")
        try:
            trees = [_JINJA.parse(source) for source in used.values()]
            self.strings = {text for tree in trees for text in _strings(tree)}  # before Jinja folds constants
            self.variables = {name for tree in trees for name in meta.find_undeclared_variables(tree)}
            compiled = [_JINJA.from_string(tree) for tree in trees]
        except jinja2.TemplateSyntaxError as error:
            raise ConfigError(f"The chat template is not valid Jinja, at line {error.lineno}: {error}") from None
        self._default, self._tool_use = compiled[0], compiled[-1]
        self.source = "\n".join(used.values())
        self.special_tokens = dict(special_tokens)

    def render(
        self,
        messages: Messages,
        tools: Messages | None,
        variables: Mapping[str, Any],
        *,
        generate: bool = True,
        now: datetime | None = None,
    ) -> str:
        context = {"documents": None, **self.special_tokens, **variables}
        context |= {"messages": messages, "tools": tools, "add_generation_prompt": generate}
        context["strftime_now"] = (now or datetime.now()).strftime
        try:
            return (self._tool_use if tools else self._default).render(context)
        except Exception as error:  # a template is a program, and can raise anything
            raise Refused(str(error) or type(error).__name__) from error


def _strings(tree: nodes.Template) -> Iterator[str]:
    """The template's string constants, its literal text and the names of the attributes that it reads."""
    yield from (node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str))
    yield from (node.data for node in tree.find_all(nodes.TemplateData))
    yield from (node.attr for node in tree.find_all(nodes.Getattr))


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and means nothing here."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    text = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
    for sign in (ESCAPE, PICTURE) if ensure_ascii else ():
        text = text.replace(json.dumps(sign)[1:-1], sign)
    return text


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


_JINJA = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation])
_JINJA.filters["tojson"] = _tojson
_JINJA.globals["raise_exception"] = _raise_exception
