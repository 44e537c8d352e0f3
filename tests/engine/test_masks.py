"""Compiling grammars in the engine's process."""

import pytest

from app.engine import masks as module
from app.engine.masks import Masks
from responses.request import parse_request
from tests import corpus
from tests.scripted import make_model
from tests.tools.shapes import write
from tools.choice import Demand
from tools.grammar.turn import MUST_ANSWER, turn_grammar
from tools.toolbox import Toolbox

GRAMMAR = 'start: "yes" | "no"'


@pytest.fixture
def masks(tmp_path):
    return Masks(make_model(tmp_path, template=""), [])


def test_a_grammar_is_compiled_once_until_others_have_pushed_it_out(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "GRAMMARS", 2)
    masks = Masks(make_model(tmp_path, template=""), [])
    first, second = masks.compile(GRAMMAR), masks.compile('start: "a"')
    assert masks.compile(GRAMMAR) is first
    masks.compile('start: "b"')
    assert masks.compile(GRAMMAR) is first
    assert masks.compile('start: "a"') is not second


def test_a_compile_that_failed_is_tried_again(masks, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "LLMatcher", lambda *args, **options: 1 / 0)
        assert masks.compile(GRAMMAR).exception()
    assert not masks.compile(GRAMMAR).result().is_error()
    refused = masks.compile("start: unknown")
    assert refused.result().is_error()
    assert masks.compile("start: unknown") is not refused


@pytest.mark.parametrize("template", ["envelope", "tagged", "literal", "channels"])
def test_thirty_strict_tools_stay_within_the_matchers_limits(masks, template):
    verbs, nouns = ("read", "write", "list", "search", "delete", "update"), ("file", "issue", "branch", "page", "row")
    names = [f"{verb}_{noun}" for verb in verbs for noun in nouns]
    fields = {"text": {"type": "string"}, "limit": {"type": ["integer", "null"]}, "mode": {"enum": ["a", "b"]}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    tools = [{"type": "function", "name": name, "strict": True, "parameters": schema} for name in names]
    request, dialect = parse_request({"input": "", "tools": tools}), corpus.dialect(template)
    grammar = turn_grammar(dialect.format, dialect.syntax, Demand.of(request, Toolbox(request.tools)), parallel=True)

    prose = " ".join(f"I could use {name} on <this> [or] {{that}}." for name in names)
    if channels := dialect.format.channels:
        prose = channels.commentary + prose + channels.end
    call = write(template, names[-1], text='def f():\n    return "x"\n' * 20, limit=3, mode="b")
    if channels and not call.startswith(channels.start):
        call = channels.start + call
    matcher = masks.compile(grammar).result().deep_copy()
    masks.consume(matcher, MUST_ANSWER)
    for token in masks(prose + call):
        assert masks.allowed_by(matcher).any()
        assert matcher.consume_token(token), matcher.get_error()
    assert matcher.is_accepting()
