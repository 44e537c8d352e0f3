"""Grammar rules for values, as JSON, as Python or with a marker for a quote.

Structure is spelt out here, so that keys may come in any order and in the model's own quoting. Numbers, JSON
strings and whatever is tangled are left to llguidance, as JSON, which the parser takes in every syntax.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from reasoning.markers import escape, is_marker
from responses.tools import Schema
from tools.grammar.lark import (
    ANYTHING,
    Rules,
    Unenforceable,
    chars,
    either,
    pattern,
    separated,
    string,
    without,
)
from tools.grammar.schemas import FORMATS, is_simple, rooted, variants
from tools.syntax import Syntax, dumps

# The rule for a key and its value. None stands for any key.
Member = Callable[[str | None, Any], str]

WORDS = {True: ("true", "True"), False: ("false", "False"), None: ("null", "None")}

_COMPACT = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
_ESCAPES = {"json_allow_general_unicode_escapes": True}  # some templates teach a model to write ü as \u00fc
_COMMA, _COLON = '"," " "?', '":" " "?'
_BARE_KEY = r"[\w$-]{1,64}"


class ValueRules:
    """For the values under one prepared schema, `root`."""

    def __init__(self, rules: Rules, syntax: Syntax, root: Any) -> None:
        self.root = root
        self._rules = rules
        self._marker = syntax.quote if is_marker(syntax.quote) else ""
        self._python = bool(syntax.argument) and not self._marker
        self._python_words = bool(syntax.argument)
        self._break = r"/\n[ \t]{0,32}/?" if syntax.indented else ""
        self._made: dict[str, str] = {}

    def value(self, schema: Any) -> str:
        if (key := json.dumps(schema)) not in self._made:
            self._made[key] = name = self._rules.reserve()
            if not (options := variants(schema, self.root)):
                raise Unenforceable(f"no value satisfies {key[:100]}")
            self._rules.define(name, either(map(self.variant, options)))
        return self._made[key]

    def variant(self, schema: Schema) -> str:
        comma = f"{_COMMA} {self._break}"
        match schema if is_simple(schema) else None:
            case {"const": True | False | None} | {"type": "boolean" | "null"}:
                return either(chars(word) for word in words(schema, python=self._python_words))
            case {"const": str()} | {"type": "string"}:
                return self._string(schema)
            case {"type": "array"} if schema.get("items") is not False and not isinstance(schema.get("items"), list):
                entry = self.value(schema.get("items", True))
                entries = separated(entry, comma, schema.get("minItems", 0), schema.get("maxItems"))
                return f'"[" {self._break} {entries} {self._break} "]"'
            case {"type": "object"}:
                return f'"{{" {self._break} {self.members(schema, self._member, comma)} {self._break} "}}"'
        return self._rules.json(rooted(schema, self.root) | {"x-guidance": _COMPACT})

    def members(self, schema: Schema, member: Member, separator: str) -> str:
        """A schema that names properties gets just those: a model left free invents more."""
        extra = schema.get("additionalProperties", "properties" not in schema)
        required = list(dict.fromkeys(schema.get("required", [])))
        properties = {key: value for key, value in schema.get("properties", {}).items() if value is not False}
        if not properties and not required and extra is not False:
            return separated(self._rules.rule(member(None, extra)), separator)
        entries = {
            key: self._rules.rule(member(key, properties.get(key, schema.get("additionalProperties", True))))
            for key in dict.fromkeys([*required, *properties])
        }
        optional = [entry for key, entry in entries.items() if key not in required]
        return self._rules.any_order([entries[key] for key in required], optional, separator)

    def _member(self, key: str | None, schema: Any) -> str:
        if self._marker and (key is None or re.fullmatch(_BARE_KEY, key)):
            name = self._rules.lexeme(pattern(_BARE_KEY)) if key is None else chars(key)
        else:
            name = self._string({"type": "string"} if key is None else {"const": key})
        return f"{name} {_COLON} {self.value(schema)}"

    def _string(self, schema: Schema) -> str:
        rules, body = self._rules, string_body(schema)
        if self._marker:
            quote = string(self._marker)
            return rules.lexeme(f"{quote} ({body} & {without(escape(self._marker))}) {quote}")
        if "const" in schema:
            as_json = rules.lexeme(string(dumps(schema["const"])))
        else:
            as_json = rules.json(schema | {"x-guidance": _ESCAPES} if body == ANYTHING else schema)
        if not self._python:
            return as_json
        plain = r"/[^'\\\x00-\x1f]*/"
        inside = r"""/([^'\\\x00-\x1f]|\\[\\'"nrt])*/""" if body == ANYTHING else f"({body} & {plain})"
        if "const" in schema and re.search(r"['\\\x00-\x1f]", schema["const"]):
            return as_json
        return either([as_json, rules.lexeme(f'"\'" {inside} "\'"')])


def words(schema: Schema, *, python: bool) -> list[str]:
    values = [schema["const"]] if "const" in schema else [None] if schema["type"] == "null" else [True, False]
    return [word for value in values for word in WORDS[value][: 1 + python]]


def string_body(schema: Schema) -> str:
    """The lexeme for a string's own characters, with no quotes and no escapes."""
    if "const" in schema:
        return string(schema["const"])
    parts = []
    if "minLength" in schema or "maxLength" in schema:
        parts.append(pattern(f"(?s:.){{{int(schema.get('minLength', 0))},{schema.get('maxLength', '')}}}"))
    if "format" in schema:
        parts.append(pattern(FORMATS[schema["format"]]))
    if found := re.fullmatch(r"(?s)(\^?)(.*?)((?<!\\)\$)?", schema.get("pattern", "")):
        start, middle, end = found.groups()
        if middle or start or end:  # a pattern may match anywhere, unless it is anchored
            middle = middle.replace("$|^", "|")
            parts.append(pattern(f"{'' if start else '(?s:.*)'}(?:{middle}){'' if end else '(?s:.*)'}"))
    return f"({' & '.join(parts)})" if parts else ANYTHING
