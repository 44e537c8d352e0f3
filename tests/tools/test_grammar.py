"""The grammar admits what templates write, and the parser reads whatever the grammar admits."""

import datetime
import enum
import json
import random
import uuid
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest

from app.prompt.turns import Turn
from reasoning.format import Opening
from responses.errors import InvalidRequest
from responses.request import parse_request
from tests import corpus
from tests.reading import call, read
from tests.tools.shapes import NAMES, named, takes, write
from tools.choice import Demand
from tools.grammar.calls import writes_raw
from tools.grammar.lark import accepts, matcher
from tools.grammar.turn import MAY_THINK, MUST_ANSWER, turn_grammar
from tools.syntax import Invocation
from tools.toolbox import Toolbox


class Colour(enum.Enum):
    RED = "red"
    ONE = "1"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(ge=1, le=9)]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    good: bool = True


class Tree(pydantic.BaseModel):
    label: Annotated[str, pydantic.Field(max_length=3)]
    children: Annotated[list["Tree"], pydantic.Field(max_length=2)] = []


class Everything(pydantic.BaseModel):
    colour: Colour
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    tree: Tree
    note: str | None
    size: int | str = 0
    code: Annotated[str, pydantic.Field(pattern=r"^[A-Z]{2}\d$", min_length=3)] = "AB1"
    when: datetime.datetime | None = None
    key: uuid.UUID | None = None
    point: tuple[int, float] = (0, 0)
    scores: dict[str, int] = {}


ZOD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "name": {"type": ["string", "null"], "minLength": 1, "maxLength": 5},
        "alias": {"$ref": "#/properties/name"},
        "mode": {"type": "string", "enum": ["a b", "it's", 'say "x"']},
        "link": {"type": "string", "format": "email"},
        "meta": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "boolean"}},
        "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
        "anything": {},
    },
    "required": ["name", "mode"],
    "additionalProperties": False,
}
SCHEMAS = {"everything": Everything.model_json_schema(), "zod": ZOD, "tree": Tree.model_json_schema(), "none": takes()}
STRICT = [{"name": name, "parameters": schema, "strict": True} for name, schema in SCHEMAS.items()]
ANSWER = {"format": {"type": "json_schema", "schema": SCHEMAS["everything"]}}


def grammar(name, **body):
    request, dialect = parse_request(body), corpus.dialect(name)
    demand = Demand.of(request, Toolbox(request.tools))
    return turn_grammar(dialect.format, dialect.syntax, demand, parallel=dialect.manners.parallel_calls)


def walk(rules, chance, start=""):
    """Random text that the grammar admits. It leans towards closing what is open, so that it ends."""
    state, text = matcher(rules), bytearray(start.encode())
    assert state.consume_tokens([ord(MUST_ANSWER), *text])
    closers = [ord(char) for char in "\"}])'\n<|/"]
    words = [marker.encode() for marker in ("\n</parameter>", "</", "<|", "</arg_value", "[/")]
    while len(text) < 4000:
        allowed = np.flatnonzero(
            np.unpackbits(np.frombuffer(state.compute_bitmask(), np.uint8), bitorder="little")[:256]
        )
        if state.is_accepting() and (not len(allowed) or chance.random() < 0.5):
            return text.decode()
        assert len(allowed), (text, state.get_error())
        word = list(chance.choice(chance.closers + words)) if len(allowed) > 100 and chance.random() < 0.3 else []
        if not (word := word[: state.validate_tokens(word)]):
            likely = [byte for byte in allowed if byte in closers] if chance.random() < 0.3 else []
            word = [int(chance.choice(likely or allowed))]
        assert state.consume_tokens(word)
        text += bytes(word)
    return None


def walks(name, rules, count, start=""):
    syntax, chance = corpus.dialect(name).syntax, random.Random(name)
    chance.closers = [text.encode() for text in (syntax.argument.partition("{value}")[2], syntax.quote, '"') if text]
    texts = [walk(rules, chance, start) for _ in range(count)]
    assert texts.count(None) <= count // 4
    return [text for text in texts if text is not None]


def parse(name, text, binding="calls", tools=SCHEMAS):
    return read(corpus.dialect(name), Opening("answering"), [text], tools, binding=binding)


def validate(value, schema):
    jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).validate(value)


@pytest.mark.parametrize("name", NAMES)
def test_every_walk_through_a_forced_call_parses_to_calls_that_validate(name):
    for text in walks(name, grammar(name, tools=STRICT, tool_choice="required", max_tool_calls=2), 24):
        found = parse(name, text)
        assert 1 <= len(found) <= 2, text
        for item in found:
            assert item["type"] == "function_call", text
            validate(item["arguments"], SCHEMAS[item["name"]])


@pytest.mark.parametrize("name", NAMES)
def test_every_walk_with_tools_and_a_schema_is_valid_calls_or_a_valid_answer(name):
    kinds = set()
    for text in walks(name, grammar(name, tools=STRICT[2:], text=ANSWER, max_tool_calls=1), 24):
        [item] = parse(name, text, "answer")
        kinds.add(item["type"])
        if item["type"] == "message":
            validate(json.loads(item["text"]), SCHEMAS["everything"])
        else:
            validate(item["arguments"], SCHEMAS[item["name"]])
    assert "message" in kinds


@pytest.mark.parametrize("name", NAMES)
def test_a_strict_call_that_the_model_begins_unforced_is_held_to_its_schema(name):
    dialect = corpus.dialect(name)
    begun = dialect.format.write_answer("Sure. ", finished=True) + write(name, "tree").partition("tree")[0] + "tree"
    begun = (
        begun.replace(2 * dialect.format.channels.start, dialect.format.channels.start)
        if dialect.format.channels
        else begun
    )
    rules = grammar(name, tools=[*STRICT, {"name": "loose"}], max_tool_calls=1)
    begun += "" if dialect.syntax.marker else dialect.syntax.naming("tree")[-1]
    for text in walks(name, rules, 8, begun):
        item = next(item for item in parse(name, text) if item["type"] == "function_call")
        validate(item["arguments"], SCHEMAS["tree"])


VALUES = {
    "count": 3,
    "flag": True,
    "nothing": None,
    "options": {"mode": "fast", "limits": {"depth": 2, "strict": False}},
    "tags": ["draft", "two words"],
    "code": '    print("Grüße" + \' 你好\')\n    return {"ok": 1 < 2}',
}
LIMITS = takes(strict="boolean", depth="integer")
TYPES = takes(
    code="string",
    count="integer",
    flag="boolean",
    nothing={"type": ["integer", "null"]},
    options=takes(limits=LIMITS, mode="string"),
    tags={"type": "array", "items": {"type": "string"}},
) | {"required": ["code"]}


@pytest.mark.parametrize("name", corpus.ALL)
def test_the_grammar_accepts_the_templates_own_calls(name):
    calls = [Invocation("save", VALUES), Invocation("none", {})][: 1 + corpus.dialect(name).manners.parallel_calls]
    if name.endswith("-pythonic"):  # their own rendering misquotes values, and is not a valid call
        raw = corpus.dialect(name).syntax.write(calls)
    else:
        raw = corpus.written(name, Turn("assistant", calls=calls))
    if (format := corpus.dialect(name).format).learnt:
        raw = raw.rpartition(format.learnt.closer)[2]
    for strict, choice in ((True, "required"), (True, "auto"), (False, "required")):
        tools = [{"name": "save", "parameters": TYPES, "strict": strict}, {"name": "none", "strict": True}]
        assert accepts(grammar(name, tools=tools, tool_choice=choice), MUST_ANSWER + raw), (strict, choice, raw)


@corpus.needs_shared
def test_the_grammar_accepts_the_calls_of_the_corpus():
    variants = {"python_tag_call", "python_start_wrapper", "call_without_id", "arguments_before_name"}
    for case in (case for case in corpus.CASES if case["tools"] and case["name"] not in variants):
        name, format = case["template"], corpus.dialect(case["template"]).format
        raw = case["raw"].rpartition(format.learnt.closer)[2] if format.learnt else case["raw"]
        if format.channels and format.channels.reasoning in raw:
            raw = raw.partition(format.channels.end)[2]
        raw = raw[raw.find("<|tools_prefix|>") :] if "<|inner_prefix|>" in raw else raw
        tools = [tool | {"strict": True} for tool in case["tools"]]
        assert accepts(grammar(name, tools=tools), MUST_ANSWER + raw), (name, case["name"])


@pytest.mark.parametrize("name", NAMES)
def test_tool_choice_is_a_hard_limit(name):
    tools = [{"name": "a", "parameters": takes(n="integer")}, {"name": "b", "parameters": takes(n="integer")}]
    dialect = corpus.dialect(name)
    texts = {"a": write(name, "a", n=1), "b": write(name, "b", n=1), "text": dialect.format.write_answer("Hello.")}
    only_a = [{"type": "function", "name": "a"}]
    for choice, expected in [
        ("none", {"text"}),
        ("required", {"a", "b"}),
        (only_a[0], {"a"}),
        ({"type": "allowed_tools", "tools": only_a, "mode": "auto"}, {"a", "text"}),
        ({"type": "allowed_tools", "tools": only_a, "mode": "required"}, {"a"}),
    ]:
        rules = grammar(name, tools=tools, tool_choice=choice)
        assert {key for key, text in texts.items() if accepts(rules, MUST_ANSWER + text)} == expected, choice
        assert not accepts(rules, MUST_ANSWER)
        if pair := dialect.format.own_pair:
            assert accepts(rules, MAY_THINK + pair.start, whole=False)
            assert not accepts(rules, MUST_ANSWER + pair.start + "a", whole=False)


@pytest.mark.parametrize("name", NAMES)
def test_a_loose_tool_beside_a_strict_one_is_not_held_to_its_schema(name):
    tools = [
        {"name": "loose", "parameters": takes(n="integer")},
        {"name": "firm", "parameters": takes(n="integer"), "strict": True},
    ]
    rules = grammar(name, tools=tools)
    assert accepts(rules, MUST_ANSWER + write(name, "loose", n="soon", extra="x"))
    assert not accepts(rules, MUST_ANSWER + write(name, "firm", n="soon"))


@pytest.mark.parametrize("name", named(channels=False))
def test_under_a_grammar_no_call_is_recovered_that_could_have_slipped_past_it(name):
    syntax = corpus.dialect(name).syntax
    sloppy = (
        write(name, "none").replace(syntax.marker, "", 1)
        if syntax.marker
        else write(name, "none").lstrip("[").replace('"', "'")
    )
    assert parse(name, sloppy, "nothing") == [call("none")]
    assert call("none") not in parse(name, sloppy, "calls")


@pytest.mark.parametrize("name", NAMES)
def test_whitespace_is_bounded(name):
    dialect = corpus.dialect(name)
    rules = grammar(name, tools=STRICT[2:], text={"format": {"type": "json_object"}})
    answer, call_text = dialect.format.write_answer('{"a":'), write(name, "tree", label="a")
    assert accepts(rules, f"{MUST_ANSWER}{answer}\n  1}}")
    for text in ("", answer, call_text, call_text.partition("label")[0].rstrip("\"'")):
        for space in " \n":
            assert not accepts(rules, MUST_ANSWER + text + space * 40, whole=False)


PATCH_GRAMMAR = """start: "*** Begin Patch" LF change+ "*** End Patch" LF?
change: "*** Add File: " /.+/ LF line+
line: "+" /.*/ LF
%import common.LF
"""
PATCH = '*** Begin Patch\n*** Add File: a.py\n+print("it\'s <b>\\n</b>")\n+\n*** End Patch'


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("syntax", "definition", "good"),
    [
        ("lark", PATCH_GRAMMAR, PATCH),
        ("lark", PATCH_GRAMMAR, PATCH + "\n"),
        ("lark", "start: LINE+\nLINE: /[^\\n]*\\n/", 'a\n"b"\n'),
        ("regex", r"\d+(\n\d+)*", "1\n22"),
    ],
)
def test_a_custom_tools_grammar_holds_where_strings_are_raw(name, syntax, definition, good):
    tool = {"type": "custom", "name": "edit", "format": {"type": "grammar", "syntax": syntax, "definition": definition}}
    rules = grammar(name, tools=[tool], tool_choice="required")
    assert accepts(rules, MUST_ANSWER + write(name, "edit", input=good))
    assert parse(name, write(name, "edit", input=good), tools={"edit": takes(input="string")}) == [
        call("edit", input=good)
    ]
    assert accepts(rules, MUST_ANSWER + write(name, "edit", input="rubbish")) != writes_raw(corpus.dialect(name).syntax)


UNENFORCEABLE = {
    "uniqueItems": {"type": "array", "items": {"type": "integer"}, "uniqueItems": True},
    "pattern": {"type": "string", "pattern": "^(?!a).*$"},
    "not": {"not": {"const": "a"}},
    "oneOf": {"oneOf": [{"type": "integer"}, {"type": "number"}]},
    "$ref": {"$ref": "https://example.com/schema.json"},
    "minLength": {"type": "string", "minLength": "many"},
}


@pytest.mark.parametrize("name", ["envelope", "tagged", "literal", "quoted", "channels"])
@pytest.mark.parametrize("keyword", UNENFORCEABLE)
def test_what_cannot_be_enforced_is_refused_by_keyword_unless_the_tool_is_merely_forced(name, keyword):
    schema = takes(it=UNENFORCEABLE[keyword], n="integer")
    for body in (
        {"tools": [{"name": "f", "parameters": schema, "strict": True}]},
        {"text": {"format": {"type": "json_schema", "schema": schema}}},
    ):
        with pytest.raises(InvalidRequest) as caught:
            grammar(name, **body)
        assert keyword in str(caught.value)
    relaxed = grammar(name, tools=[{"name": "f", "parameters": schema}], tool_choice="required")
    assert accepts(relaxed, MUST_ANSWER + write(name, "f", n=1))
    if keyword not in ("$ref", "minLength"):  # with those the schema cannot be read at all
        assert not accepts(relaxed, MUST_ANSWER + write(name, "f", n="soon"))
