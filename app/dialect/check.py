"""The self-check: what the template renders must read back as what it was given."""

import json

from app.dialect.dialect import Dialect
from app.dialect.probe import Probe
from app.dialect.reader import Expectation, Reader
from app.prompt.layout import Layout
from app.prompt.template import Template
from app.prompt.turns import Turn
from reasoning.format import Opening, ReasoningFormat
from reasoning.learn import ANSWER, THOUGHT
from responses.pieces import Arguments, Call, Close, Piece, Text, Thought, merged
from tools.learn import KEYS, NAMES
from tools.syntax import Invocation, Syntax

_ARGUMENTS = {KEYS[0]: 7, KEYS[1]: "qzvalue"}
_SCHEMA = {"properties": {KEYS[0]: {"type": "integer"}, KEYS[1]: {"type": "string"}}}

_REASONING_ADVICE = """reasoning:
  tag_pairs:
    - {start: "<the opener>", end: "<the closer>"}"""
_CALL_ADVICE = """tools:
  syntax:
    call: '<the opener>{"name": "{name}", "arguments": {arguments}}<the closer>'"""

UNREADABLE = "Ponder's default: the template's own calls cannot be read"

_CALLS = [Invocation(name, _ARGUMENTS, "a1b2c3d4e") for name in NAMES]


def self_check(template: Template, dialect: Dialect) -> list[str]:
    """What is wrong, each with the YAML to try. Nothing, if the dialect fits."""
    layout = Layout(template, dialect.manners, dialect.format, dialect.syntax)
    probe = Probe(layout, dialect.switches.on, dialect.stop_tokens)
    problems = []
    if dialect.syntax_origin == UNREADABLE:
        problems.append(f"The template's calls cannot be read, so Ponder asks for its own form. Try:\n{_CALL_ADVICE}")
    for turn, what, advice in (
        (Turn("assistant", ANSWER, THOUGHT), "An answer", _REASONING_ADVICE),
        (Turn("assistant", calls=_CALLS[: 1 + dialect.manners.parallel_calls]), "A tool call", _CALL_ADVICE),
    ):
        prompt, raw = probe.written(turn)
        opening = dialect.format.opening(probe.prompt_tail() if raw.startswith(THOUGHT) else prompt)
        if opening.pair and THOUGHT not in raw and opening.pair.closer not in raw:
            opening = Opening("answering")  # the template leaves the block out of a past turn
        given: list[Piece] = [Thought(THOUGHT)] if THOUGHT in raw else []
        given += [Text(ANSWER)] if turn.text else _pieces(turn.calls)
        if _read(dialect.format, dialect.syntax, opening, raw) != given:
            problems.append(f"{what} is rendered as {raw!r}, which does not read back. Try:\n{advice}")
    return problems


def reads_back(format: ReasoningFormat, syntax: Syntax) -> bool:
    """A call written in the syntax is read as that call."""
    return _read(format, syntax, Opening("answering"), syntax.write(_CALLS[:1])) == _pieces(_CALLS[:1])


def _pieces(calls: list[Invocation]) -> list[Piece]:
    return [piece for call in calls for piece in (Call(call.name), Arguments(json.dumps(call.arguments)))]


def _read(format: ReasoningFormat, syntax: Syntax, opening: Opening, raw: str) -> list[Piece]:
    reader = Reader(Expectation(format, syntax, opening, dict.fromkeys(NAMES, _SCHEMA)))
    pieces = merged(reader.feed(raw) + reader.finish())
    return [Text(p.text) if isinstance(p, Text) else p for p in pieces if not isinstance(p, Close)]
