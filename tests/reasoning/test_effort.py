import pytest

from reasoning.effort import EFFORTS
from tests import corpus


def prompt(name, settings=None, **body):
    return corpus.prompt(name, settings, input="Hi", **body)


@pytest.mark.parametrize("name", corpus.ALL)
def test_no_effort_makes_a_template_raise_and_none_leaves_no_block_open(name):
    prompts = {effort: prompt(name, reasoning={"effort": effort})[0] for effort in EFFORTS}
    dialect = corpus.dialect(name)
    assert prompts["none"].opening.state != "thinking"
    if dialect.format.own_pair:
        assert prompts["none"].text != prompts["high"].text
        assert prompts["high"].opening.state != "answering"


@pytest.mark.parametrize("name", [name for name, entry in corpus.INDEX.items() if entry["thinking_off"]])
def test_the_switch_gives_the_prompt_of_the_templates_own_variables(name):
    for thinks, key in ((True, "thinking_on"), (False, "thinking_off")):
        own = prompt(name, {"template": {"kwargs": corpus.INDEX[name][key]}})[1]
        assert prompt(name, enable_thinking=thinks)[1] == own


@pytest.mark.parametrize(
    ("effort", "level"), [("minimal", "low"), ("medium", "medium"), ("high", "xhigh"), ("max", "xhigh")]
)
def test_an_effort_becomes_the_nearest_level_and_needs_no_budget(effort, level):
    built, text = prompt("tagged", reasoning_effort=effort)
    assert f"effort\n{level}<" in text
    assert built.budget is None


def test_the_yaml_can_choose_a_level_and_a_default_effort():
    settings = {"reasoning": {"effort": "high", "levels": {"high": "low"}}}
    assert "effort\nlow<" in prompt("tagged", settings)[1]
    assert "effort\nmedium<" in prompt("tagged", settings, reasoning={"effort": "medium"})[1]


@pytest.mark.parametrize(
    ("settings", "body", "budget"),
    [
        ({}, {}, None),
        ({}, {"reasoning": {"effort": "low"}}, 1024),
        ({}, {"reasoning": {"effort": "high"}}, None),
        ({"budgets": {"low": 7}}, {"reasoning": {"effort": "low"}}, 7),
        ({"budgets": {"low": 7}}, {"reasoning": {"effort": "minimal"}}, 256),
        ({"budgets": {"low": None}}, {"reasoning": {"effort": "low"}}, None),
        ({}, {"reasoning": {"effort": "low", "max_tokens": 0}}, 0),
        ({}, {"thinking_budget": 9}, 9),
        ({}, {"thinking_budget": -1}, None),
        ({}, {"thinking": {"type": "enabled", "budget_tokens": 5}}, 5),
        ({"prompted": True}, {}, 256),
    ],
)
def test_the_budget_comes_from_the_request_or_else_from_the_effort(settings, body, budget):
    assert prompt("envelope", {"reasoning": settings}, **body)[0].budget == budget


@pytest.mark.parametrize(
    "body",
    [
        {"enable_thinking": False},
        {"thinking": False},
        {"thinking": {"type": "disabled"}},
        {"reasoning_effort": "none"},
        {"reasoning": {"enabled": False}},
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"template_vars": {"thinking": False}},
    ],
)
@pytest.mark.parametrize("name", ["envelope", "tagged", "channels", "named"])
def test_every_spelling_turns_thinking_off_even_where_the_template_has_no_switch(name, body):
    assert prompt(name, **body)[0].opening.state == "answering"


def test_a_request_turns_on_what_the_yaml_has_turned_off():
    for settings in ({"reasoning": {"effort": "none"}}, {"template": {"kwargs": {"enable_thinking": False}}}):
        assert prompt("tagged", settings)[0].opening.state == "answering"
        assert prompt("tagged", settings, enable_thinking=True)[0].opening.state == "thinking"


def test_preserve_turns_on_the_templates_own_switch():
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "<think>old</think>b"}]
    history.append({"role": "user", "content": "c"})
    assert "old" not in corpus.prompt("envelope", input=history)[1]
    assert "old" in corpus.prompt("envelope", {"reasoning": {"preserve": True}}, input=history)[1]
