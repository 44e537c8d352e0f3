import json
import random

import pytest

from app.dialect.reader import Expectation, Reader
from app.prompt.turns import Turn
from reasoning.format import Opening
from reasoning.markers import is_marker, markers, segments
from responses.pieces import Arguments
from tests import corpus
from tests.reading import call, message, thought
from tests.tools.shapes import NAMES, named, read, takes, write
from tools.syntax import Invocation

TOOLS = {"ls": takes(dir="string"), "save": takes(text="string"), "rm": takes(path="string")}
WITH_PAIRS = [name for name in named(channels=False) if corpus.dialect(name).format.learnt]
DRAFTING = [name for name in WITH_PAIRS if not corpus.dialect(name).format.calls_inside]
MARKED = [name for name in named(channels=False) if corpus.dialect(name).syntax.marker]


def closer(name):
    return corpus.dialect(name).format.learnt.end


@pytest.mark.parametrize("name", NAMES)
def test_markup_in_an_argument_is_part_of_it(name):
    dialect = corpus.dialect(name)
    markup = {*markers(" ".join(dialect.syntax.texts)), *dialect.format.markup}
    text = "End it with " + " or ".join(sorted(markup)) + " as needed."
    assert read(name, write(name, "save", text=text), TOOLS) == [call("save", text=text)]


@pytest.mark.parametrize("name", named(channels=False))
def test_a_call_that_is_only_talked_about_is_text(name):
    marker = corpus.dialect(name).syntax.marker
    for raw in (f"Write `{write(name, 'ls', dir='a')}` to list.".replace("\n", " "), f"It starts with {marker} here."):
        assert read(name, raw, TOOLS) == [message(raw)]


@pytest.mark.parametrize("name", named(channels=False))
def test_without_tools_nothing_is_a_call(name):
    raw = write(name, "ls", dir="src").strip()
    assert read(name, raw, {}) == [message(raw)]


@pytest.mark.parametrize("name", WITH_PAIRS)
def test_a_call_that_ends_the_reasoning_and_the_turn_is_made(name):
    for end in ("", closer(name)) if name in DRAFTING else ("",):
        raw = f"Need the list.\n{write(name, 'ls', dir='src')}{end}"
        assert read(name, raw, TOOLS, "thinking") == [thought("Need the list."), call("ls", dir="src")]


@pytest.mark.parametrize("name", DRAFTING)
def test_a_draft_stays_in_the_reasoning(name):
    draft = f"I could do {write(name, 'rm', path='a.txt').strip()}"
    for reasoning in (f"{draft} but should ask.", draft):
        raw = f"{reasoning}{closer(name)}Delete it?"
        assert read(name, raw, TOOLS, "thinking") == [thought(reasoning), message("Delete it?")]
    assert read(name, draft, TOOLS, "thinking", cut=True) == [thought(draft)]
    raw = f"{draft}{closer(name)}{write(name, 'ls', dir='b')}"
    assert read(name, raw, TOOLS, "thinking") == [thought(draft), call("ls", dir="b")]


@pytest.mark.parametrize("name", DRAFTING)
def test_an_unfinished_draft_does_not_swallow_the_answer(name):
    draft = write(name, "rm", path="a.txt").partition(".txt")[0]
    assert read(name, f"{draft}{closer(name)}No.", TOOLS, "thinking") == [thought(draft), message("No.")]


@pytest.mark.parametrize("name", MARKED)
def test_a_call_without_its_opener_is_recovered_only_for_a_declared_tool(name):
    marker = corpus.dialect(name).syntax.marker
    raw = "Looking now.\n\n" + write(name, "ls", dir="src").replace(marker, "", 1).strip()
    assert read(name, raw, TOOLS) == [message("Looking now."), call("ls", dir="src")]
    assert read(name, raw, {"other": {}}) == [message(raw)]


@pytest.mark.parametrize("name", MARKED)
def test_a_marked_call_to_an_unknown_tool_reaches_the_client(name):
    assert read(name, write(name, "nope", a="b"), TOOLS) == [call("nope", a="b")]


@pytest.mark.parametrize("name", MARKED)
def test_a_call_needs_no_closer_at_the_end_of_the_turn(name):
    syntax, raw = corpus.dialect(name).syntax, write(name, "ls", dir="src").rstrip()
    last = segments(syntax.tail + syntax.end)[-1:]
    if last and is_marker(last[0]):
        raw = raw.removesuffix(last[0])
    assert read(name, raw, TOOLS) == [call("ls", dir="src")]


@pytest.mark.parametrize("name", named(channels=False))
def test_an_example_in_a_code_block_is_not_a_call(name):
    raw = f"Like so:\n```\n{write(name, 'example', a='b')}\n```\nSee?"
    assert read(name, raw, TOOLS) == [message(raw)]


TYPED = [
    ("string", "00731", "00731"),
    ("string", "1.10", "1.10"),
    ("string", "true", "true"),
    ("string", "null", "null"),
    ("string", '{"a": 1}', '{"a": 1}'),
    ("string", "\tx = 1\n", "\tx = 1\n"),
    ("string", "\n\n", "\n\n"),
    ("string", "", ""),
    ("string", 'a\\n "b" \\', 'a\\n "b" \\'),
    ("integer", "8", 8),
    ("integer", "soon", "soon"),
    ("integer", "007", "007"),
    ("number", "-1.5e3", -1500.0),
    ("boolean", "True", True),
    ("array", '["a"]', ["a"]),
    ("array", "[a] b", "[a] b"),
    ("object", "{'a': None}", {"a": None}),
    ({"$ref": "#/properties/other"}, "8", 8),
    ({"enum": ["1", "2"]}, "1", "1"),
    ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "12", "12"),
    ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "None", None),
    ({"type": ["string", "array"]}, "[1] is a note", "[1] is a note"),
]


@pytest.mark.parametrize("name", NAMES)
def test_the_schema_sets_the_type_and_strings_arrive_byte_for_byte(name):
    for kind, text, value in TYPED:
        tools = {"set": takes(it=kind, other="integer")}
        assert read(name, write(name, "set", it=text), tools) == [call("set", it=value)], (kind, text)


@pytest.mark.parametrize("name", NAMES)
def test_a_call_that_is_cut_off_is_never_closed(name):
    raw = write(name, "save", text="Dear Ada", more=[1, 2])
    whole = json.dumps({"text": "Dear Ada", "more": [1, 2]})
    assert read(name, raw.partition(" Ada")[0], TOOLS, cut=True)[0]["arguments"] == '{"text": "Dear'
    for end in range(raw.index("Dear"), raw.index("2]") + 1):
        [item] = read(name, raw[:end], TOOLS, cut=True)
        assert isinstance(item["arguments"], str), whole


@pytest.mark.parametrize("name", MARKED)
def test_a_call_that_is_cut_off_before_its_arguments_leaks_no_markup(name):
    raw, marker = write(name, "save", text="x"), corpus.dialect(name).syntax.marker
    for end in range(raw.index(marker) + len(marker), raw.index("text")):
        found = read(name, "Saving." + raw[:end], TOOLS, cut=True)
        assert [item for item in found if item["type"] == "message"] == [message("Saving.")]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", ["word " * 400, [{"line": "word " * 400}]], ids=["string", "array"])
def test_arguments_stream_and_nothing_piles_up(name, value):
    dialect, raw = corpus.dialect(name), write(name, "save", it=value)
    tools = {"save": takes(it="string" if isinstance(value, str) else "array")}
    reader = Reader(Expectation(dialect.format, dialect.syntax, Opening("answering"), tools))
    pieces = reader.feed(raw[: raw.rindex("word")])
    assert "".join(piece.text for piece in pieces if isinstance(piece, Arguments)).count("word") == 399


SLIPS = {
    '{"arguments": {"n": "3"}, "name": "f"}': {"n": 3},
    '{"name": "f", "parameters": {"s": "a"}}': {"s": "a"},
    '{"type": "function", "function": {"name": "f", "arguments": {"s": "a"}}}': {"s": "a"},
    '{"name": "f", "arguments": "{\\"s\\": \\"a\\"}"}': {"s": "a"},
    "{'name': 'f', 'arguments': {'s': 'it\\'s', 'b': True}}": {"s": "it's", "b": True},
    '{"name": "f", "arguments": {"s": "a\nb\\d",}}': {"s": "a\nb\\d"},
    '{"name": "f", "arguments": {"s": "say "hi" twice"}}': {"s": 'say "hi" twice'},
    '{"name": "f", "arguments": {"s": "\\ud83d\\ude00 \\ud83d \\u00e9"}}': {"s": "😀 \ufffd é"},
    '{"name": "f", "arguments": {"s": 1.10}}': {"s": "1.10"},
    '{"name": "f", "arguments": {"a": [1, 2': {"a": [1, 2]},
    '{"name": "f", "arguments": null}': {},
    '{"name": "f"}': {},
    '[{"name": "f", "arguments": {}}]': {},
}


@pytest.mark.parametrize(("envelope", "arguments"), SLIPS.items())
def test_slips_whose_intent_is_plain_are_mended(envelope, arguments):
    tools = {"f": takes(n="integer", s="string")}
    assert read("envelope", f"<tool_call>\n{envelope}\n</tool_call>", tools) == [call("f", **arguments)]


WORDS = [
    "a",
    " ",
    "\n",
    "\t",
    "é",
    "你",
    "😀",
    '"',
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "=",
    ")",
    "`",
    "true",
    "<",
]
LOOKALIKES = ["</parameter", "<tool_call ", "</ think>", "<|q", "[/DO", "<function=", "</arg_value x>", "<|end"]


def random_value(chance, depth=0):
    kind = chance.choice(["string"] * 3 + ["number", "boolean", "null"] + ["array", "object"] * (depth < 2))
    return kind, {
        "string": lambda: "".join(chance.choices(WORDS + LOOKALIKES, k=chance.randint(0, 8))),
        "number": lambda: chance.choice([0, -7, 12.5, 10**20]),
        "boolean": lambda: chance.random() < 0.5,
        "null": lambda: None,
        "array": lambda: [random_value(chance, depth + 1)[1] for _ in range(chance.randint(0, 3))],
        "object": lambda: {f"k{i}": random_value(chance, depth + 1)[1] for i in range(chance.randint(0, 3))},
    }[kind]()


# These two render values with no escapes, so that no parser could read them back.
@pytest.mark.parametrize("name", [name for name in corpus.ALL if not name.endswith("-pythonic")])
def test_random_calls_survive_the_template_and_the_parser(name):
    chance = random.Random(name)
    for _ in range(12):
        tools, calls = {}, []
        for i in range(chance.randint(1, 2) if corpus.dialect(name).manners.parallel_calls else 1):
            values = {f"arg_{key}": random_value(chance) for key in "abc"[: chance.randint(0, 3)]}
            tools[f"tool-{i}"] = takes(**{key: kind for key, (kind, _) in values.items()})
            calls.append(Invocation(f"tool-{i}", {key: value for key, (_, value) in values.items()}))
        raw = corpus.written(name, Turn("assistant", calls=calls))
        assert read(name, raw, tools) == [call(c.name, **c.arguments) for c in calls], raw


@pytest.mark.parametrize("name", NAMES)
def test_arbitrary_output_never_raises_and_loses_no_word(name):
    chance, dialect = random.Random(name), corpus.dialect(name)
    example = write(name, "save", text="x", n=[1])
    markup = [
        *segments(example),
        *sorted(dialect.format.markup),
        example[: example.rindex("text")],
        "\n",
        " ",
        '"',
        "`",
    ]
    for _ in range(60):
        parts = [chance.choice(markup) if chance.random() < 0.75 else f" W{i}W\n" for i in range(chance.randint(1, 14))]
        found = json.dumps(read(name, "".join(parts), TOOLS, "fresh", cut=False))
        assert [part for part in parts if part.startswith(" W") and part.strip() not in found] == [], parts
