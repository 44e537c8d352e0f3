"""Grammar rules for one call, in the model's own syntax."""

import json
from functools import lru_cache
from typing import Any

from reasoning.markers import escape, is_marker, markers
from responses.tools import Grammar, Schema
from tools.grammar.lark import (
    ANYTHING,
    Rules,
    Unenforceable,
    chars,
    either,
    matcher,
    pattern,
    string,
    without,
)
from tools.grammar.schemas import anchor, is_simple, prepare, tangle, variants
from tools.grammar.values import ValueRules, string_body, words
from tools.schema import value_types
from tools.syntax import PLACEHOLDER, TYPE_NAMES, Syntax, fill
from tools.toolbox import CUSTOM_KEY, Function

_WILDCARDS = {
    "id": "/[A-Za-z0-9_]{1,32}/",
    "index": "/[0-9]{1,4}/",
    "key": r"/[A-Za-z0-9_-]{1,64}/",
    "type": either(map(chars, sorted({"integer", *TYPE_NAMES.values()}))),
}
_ANY_OBJECT = {"type": "object"}


def spell(text: str, **known: str) -> str:
    """A pattern of the syntax as a sequence in a rule. What is not `known` is left to the model."""
    parts = PLACEHOLDER.split(text)
    return " ".join(
        (chars(known[part]) if part in known else _WILDCARDS[part]) if i % 2 else chars(part)
        for i, part in enumerate(parts)
    )


def writes_raw(syntax: Syntax) -> bool:
    """Strings are not escaped, so a custom tool's own grammar can hold for them."""
    return syntax.shape == "tagged" or is_marker(syntax.quote)


def after_head(rules: Rules, syntax: Syntax, function: Function, *, forced: bool, alone: bool) -> str:
    """A call's arguments and its tail. `alone`: nothing comes after a call, so it may run to the end."""
    tail = spell(syntax.tail, name=function.name)
    if function.grammar and writes_raw(syntax):
        return f"{_custom_input(rules, syntax, function.grammar)} {tail}"
    if function.strict or forced:
        schema = _enforceable(syntax, json.dumps(function.parameters), function.strict)
        return f"{ArgumentRules(rules, syntax, schema).rule()} {tail}"

    # Anything goes, short of another call, for as long as its end can be told without reading it.
    free = without(*map(escape, markers(syntax.start + syntax.head)[:1] or ["\0"]))
    if last := markers(syntax.tail)[-1:]:
        rest = spell(syntax.tail.rpartition(last[0])[2], name=function.name)
        return f"{rules.lexeme(f'({ANYTHING} & {free}) {string(last[0])}', lazy=True)} {rest}"
    if alone:
        return rules.lexeme(f"{ANYTHING} & {free}")
    return f"{ArgumentRules(rules, syntax, _ANY_OBJECT).rule()} {tail}"


@lru_cache(maxsize=512)
def _enforceable(syntax: Syntax, parameters: str, strict: bool) -> Any:
    """The prepared schema. One that is not strict gives up what cannot be enforced."""
    schema = json.loads(parameters)
    for relaxed in (False,) if strict else (False, True):
        try:
            prepared, rules = prepare(schema, relaxed=relaxed), Rules()
            matcher(rules.grammar(ArgumentRules(rules, syntax, prepared).rule()))
        except Unenforceable:
            if strict:
                raise
        except (TypeError, KeyError, AttributeError, ValueError) as error:  # a keyword has the wrong type
            if strict:
                matcher((rules := Rules()).grammar(rules.json(schema)))  # llguidance says which
                raise Unenforceable(f"it is not a valid JSON Schema ({error})") from None
        else:
            return prepared
    return _ANY_OBJECT


class ArgumentRules:
    def __init__(self, rules: Rules, syntax: Syntax, schema: Any) -> None:
        self._rules = rules
        self._syntax = syntax
        self._root = schema
        self._values = ValueRules(rules, syntax, schema)

    def rule(self) -> str:
        options = [o for o in variants(self._root, self._root) if not is_simple(o) or o.get("type") == "object"]
        if not options:
            raise Unenforceable("`type` must be object")
        if not self._syntax.argument:
            return either(map(self._values.variant, options))
        if tangled := next((option for option in options if not is_simple(option)), None):
            raise tangle(tangled)
        member = self._literal if self._syntax.quote else self._tagged
        separator = chars(self._syntax.argument_separator)
        blank = [r'"\n"'] * any(not option.get("required") for option in options)  # as DeepSeek writes none
        return either([*(self._values.members(option, member, separator) for option in options), *blank])

    def _literal(self, key: str | None, schema: Any) -> str:
        before, after = self._around(key, is_string=True)
        return f"{before} {self._values.value(schema)} {spell(after)}"

    def _tagged(self, key: str | None, schema: Any) -> str:
        options = variants(schema, self._root)
        types = frozenset().union(*(value_types(option, anchor(self._root)) for option in options))
        if not options:
            raise Unenforceable(f"no value satisfies `{key}`")
        return either(self._tagged_variant(key, option, types) for option in options)

    def _tagged_variant(self, key: str | None, schema: Schema, types: frozenset[str]) -> str:
        kinds = value_types(schema, anchor(self._root))
        before, closer = self._around(key, is_string="string" in kinds)
        if "string" in kinds and not is_simple(schema):
            raise tangle(schema)
        if "{key}" in closer:
            raise Unenforceable("`additionalProperties` cannot be enforced in this model's call syntax")
        if "string" in kinds:
            body = string_body(schema)
            # The parser takes what looks like another allowed type for that type, so a string must not.
            starts = "-0-9" * ("number" in types) + r"\[" * ("array" in types) + r"{" * ("object" in types)
            if starts and "const" not in schema and not self._syntax.typed_argument:
                body += " & ~" + pattern(rf"\s*[{starts}](?s:.*)")
            return f"{before} {_raw(self._rules, body, closer)}"
        if kinds <= {"boolean", "null"} and is_simple(schema):  # one lexeme, like a string that begins alike
            body = either(map(string, words(schema, python=True)))
            return f"{before} {self._rules.lexeme(f'{body} {string(closer)}')}"
        return f"{before} {self._values.variant(schema)} {chars(closer)}"

    def _around(self, key: str | None, *, is_string: bool) -> tuple[str, str]:
        before, _, after = self._syntax.argument_for(is_string).partition("{value}")
        return (spell(before), after) if key is None else (spell(before, key=key), fill(after, key=key))


def _raw(rules: Rules, body: str, closer: str) -> str:
    return rules.lexeme(f"(({body}) & {without(escape(closer.strip() or closer))}) {string(closer)}")


def _custom_input(rules: Rules, syntax: Syntax, grammar: Grammar) -> str:
    before, _, after = fill(syntax.argument, key=CUSTOM_KEY).partition("{value}")
    before, closer = before + syntax.quote, syntax.quote + after
    if grammar.syntax == "regex":
        body = string_body({"pattern": f"^{grammar.definition.removeprefix('^').removesuffix('$')}$"})
        return f"{chars(before)} {_raw(rules, body, closer)}"
    end = closer.rstrip() or closer  # lazy, or the tool's grammar could take the closer for one of its lines
    lexeme = rules.lexeme(string(end), lazy=True)
    return f"{chars(before)} {rules.nested(grammar.definition)} {lexeme} {chars(closer.removeprefix(end))}"
