"""The self-check: what the template renders must read back as what it was given."""

import json

from app.dialect.dialect import Dialect
from app.dialect.probe import Probe
from app.dialect.reader import Expectation, Reader
from app.prompt.layout import Layout
from app.prompt.template import Template
from app.prompt.turns import Turn
from reasoning.format import Opening
from reasoning.learn import ANSWER, THOUGHT
from responses.pieces import Arguments, Call, Close, Piece, Text, Thought, merged
from tools.learn import KEYS, NAMES
from tools.syntax import Invocation

_ARGUMENTS = {KEYS[0]: 7, KEYS[1]: "qzvalue"}
_SCHEMA = {"properties": {KEYS[0]: {"type": "integer"}, KEYS[1]: {"type": "string"}}}

_REASONING_ADVICE = """reasoning:
  tag_pairs:
    - {start: "<the opener>", end: "<the closer>"}"""
_CALL_ADVICE = """tools:
  syntax:
    call: '<the opener>{"name": "{name}", "arguments": {arguments}}<the closer>'"""


def self_check(template: Template, dialect: Dialect) -> list[str]:
    """What is wrong, each with the YAML to try. Nothing, if the dialect fits."""
    layout = Layout(template, dialect.manners, dialect.format, dialect.syntax)
    probe = Probe(layout, dialect.switches.on, dialect.stop_tokens)
    count = 2 if dialect.manners.parallel_calls else 1
    calls = Turn("assistant", calls=[Invocation(name, _ARGUMENTS) for name in NAMES[:count]])
    problems = []
    for turn, what, advice in (
        (Turn("assistant", ANSWER, THOUGHT), "An answer", _REASONING_ADVICE),
        (calls, "A tool call", _CALL_ADVICE),
    ):
        prompt, raw = probe.written(turn)
        given: list[Piece] = [Thought(THOUGHT)] if THOUGHT in raw else []
        given += [Text(ANSWER)] if turn.text else []
        for call in turn.calls:
            given += [Call(call.name), Arguments(json.dumps(call.arguments))]
        opening = dialect.format.opening(prompt)
        if opening.pair and THOUGHT not in raw and opening.pair.closer not in raw:
            opening = Opening("answering")  # the template leaves the block out of a past turn
        reader = Reader(Expectation(dialect.format, dialect.syntax, opening, dict.fromkeys(NAMES, _SCHEMA)))
        pieces = merged(reader.feed(raw) + reader.finish())
        read = [Text(p.text) if isinstance(p, Text) else p for p in pieces if not isinstance(p, Close)]
        if read != given:
            problems.append(f"{what} is rendered as {raw!r}, which does not read back. Try:\n{advice}")
    return problems
