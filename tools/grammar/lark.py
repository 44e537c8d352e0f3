"""Writes a grammar in llguidance's dialect of Lark, and tries text against one."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from llguidance import LLMatcher, LLTokenizer, regex_to_lark

ANYTHING = "/(?s:.*)/"
_MOST_TRACKED = 64  # a rule's parameter has that many bits


class Unenforceable(Exception):
    """Its message names the keyword that no grammar can hold a model to."""


class Rules:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._nested: list[dict[str, str]] = []

    def grammar(self, start: str) -> str:
        main = "\n".join([f"start: {start}", *self._lines])
        return json.dumps({"grammars": [{"lark_grammar": main}, *self._nested]})

    def reserve(self) -> str:
        """A name for a rule that refers to itself, to be defined later."""
        self._lines.append("")
        return f"r{len(self._lines)}"

    def define(self, name: str, body: str) -> str:
        self._lines.append(f"{name}: {body}")
        return name

    def rule(self, body: str, attribute: str = "") -> str:
        if (body, attribute) not in self._names:
            self._names[body, attribute] = name = self.reserve()
            self.define(name + attribute, body)
        return self._names[body, attribute]

    def lexeme(self, body: str, *, lazy: bool = False) -> str:
        """One token of the lexer, which may use `&` and `~`. A lazy one ends as soon as it can."""
        if (body, "lexeme") not in self._names:
            self._names[body, "lexeme"] = self.define(self.reserve().upper(), body)
        return self.rule(self._names[body, "lexeme"], "[lazy]" if lazy else "")

    def json(self, schema: Any) -> str:
        return self.rule(f"%json {json.dumps(schema)}")

    def nested(self, lark: str) -> str:
        self._nested.append({"name": f"nested{len(self._nested)}", "lark_grammar": lark})
        return self.rule(f"@{self._nested[-1]['name']}")

    def any_order(self, required: Sequence[str], optional: Sequence[str], separator: str) -> str:
        """Each entry at most once, in whatever order the model likes."""
        if len(required) > _MOST_TRACKED:
            raise Unenforceable(f"`required` names more than {_MOST_TRACKED} properties")
        entries = [*required, *optional]
        if not entries:
            return '""'
        entry, rest, tracked = self.reserve(), self.reserve(), entries[:_MOST_TRACKED]
        options = [f"{e} {rest}::set_bit({i}) %if bit_clear({i})" for i, e in enumerate(tracked)]
        self.define(f"{entry}::_", " | ".join(options + [f"{e} {rest}::_" for e in entries[_MOST_TRACKED:]]))
        enough = f"is_ones([0:{len(required)}])" if required else "true"
        more = f"not(is_ones([0:{len(tracked)}]))"
        self.define(f"{rest}::_", f'"" %if {enough} | {separator} {entry}::_ %if {more}')
        return self.rule(f"{entry}::0x0") + "?" * (not required)


def chars(text: str) -> str:
    """Fixed text, a character to a lexeme: the lexer never backtracks, so longer ones would shadow each other."""
    return " ".join(map(string, text)) or '""'


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def pattern(expression: str) -> str:
    return f"/{regex_to_lark(expression, 'dw')}/"


def without(*expressions: str) -> str:
    """Text in which none of the regular expressions occurs."""
    return f"~{pattern('(?s:.*)(?:' + '|'.join(expressions) + ')(?s:.*)')}"


def either(options: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(options))})"


def separated(entry: str, separator: str, least: int = 0, most: int | None = None) -> str:
    if most == 0:
        return '""'
    more = f"({separator} {entry}){{{max(least - 1, 0)},{'' if most is None else most - 1}}}"
    return f"({entry} {more if most != 1 else ''}){'?' * (least == 0)}"


@cache
def _bytes() -> LLTokenizer:
    return LLTokenizer("byte")


def matcher(grammar: str) -> LLMatcher:
    """One that reads bytes, for checks that need no model."""
    made = LLMatcher(_bytes(), grammar, log_level=0)
    if made.is_error():
        raise Unenforceable(_reason(made.get_error()))
    return made


def accepts(grammar: str, text: str, *, whole: bool = True) -> bool:
    made, data = matcher(grammar), list(text.encode())
    return made.try_consume_tokens(data) == len(data) and (not whole or made.is_accepting())


def _reason(error: str) -> str:
    """llguidance's errors go on to quote the whole grammar."""
    reason = " ".join(re.split(r"\n\s*\d+ \|", error)[0].split())
    reason = re.sub(r"^(at \d+\(\d+\): |failed to compile JSON schema: )+", "", reason)[:400]
    return f"`pattern`: {reason}" if "regex" in reason else reason
