"""Tool choice, schemas and budgets, end to end. The scripted model wants one thing, and is held to another."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from app.turn import plan
from tests import corpus
from tests.bench.guarantees import SCHEMAS
from tests.reading import call, message, thought
from tests.server import plain_items
from tests.tools.shapes import write
from tests.tools.test_grammar import PATCH, PATCH_GRAMMAR

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
LOOKUP, OTHER = {"name": "lookup", "parameters": CITY}, {"name": "other", "parameters": CITY}
FORMAT = {"format": {"type": "json_schema", "name": "answer", "schema": CITY}}
LIMA = call("lookup", city="Lima")
SHAPES = [name for name in corpus.OWN if name != "plain"]
THINKERS = ["envelope", "tagged", "named", "quoted", "channels"]


def thinking(template, text):
    """A block, as the model has to write it after that template's prompt."""
    pair = corpus.dialect(template).format.own_pair
    return ("" if template == "tagged" else pair.start) + text + pair.end


@pytest.mark.parametrize("choice", ["required", {"type": "function", "name": "lookup"}], ids=["required", "named"])
@pytest.mark.parametrize("template", corpus.OWN)
def test_a_forced_call_is_made_though_the_model_would_chat(server, script, way, template, choice):
    server.use(template)
    script.say("Hello! How can I help?")
    options = {"tool_choice": choice, "enable_thinking": False, "parallel_tool_calls": False, "temperature": 0}
    assert server.ask(way, tools=[LOOKUP], **options) == ([LIMA], True)


@pytest.mark.parametrize("template", THINKERS)
def test_thinking_stays_free_under_a_forced_call_and_under_a_schema(server, script, way, template):
    server.use(template)
    closer = corpus.dialect(template).format.own_pair.closer
    free = f"Anything {{goes}}, even `{closer[:8]}` or `</think>`."
    script.say(thinking(template, free) + "Hello!")
    options = {"tool_choice": "required", "parallel_tool_calls": False, "temperature": 0}
    assert server.ask(way, tools=[LOOKUP], **options) == ([thought(free), LIMA], True)
    (reasoning, answer), complete = server.ask(way, text=FORMAT, temperature=0)
    assert (reasoning, json.loads(answer["text"]), complete) == (thought(free), {"city": "Lima"}, True)


def test_the_last_token_of_a_closer_cannot_run_on_into_the_answer(server, script):
    server.use("plain", reasoning={"tag_pairs": [{"start": "<a>", "end": "</a>"}]})
    [overshooting] = script.encode("><")
    script.say([*script.encode("<a>Hm.</a"), overshooting])
    answer = plain_items(server.respond(input="Hi", text=FORMAT, temperature=0))[-1]
    assert json.loads(answer["text"]) == {"city": "Lima"}


def test_the_model_is_told_the_schema(server, script):
    server.respond(input="Hi", text=FORMAT, temperature=0)
    assert json.dumps(CITY) in script.decode(script.prompts[-1])


def test_json_object_gives_an_object(server, script, way):
    script.say('{"any": ["thing"]} and more')
    assert server.ask(way, text={"format": {"type": "json_object"}}) == ([message('{"any": ["thing"]}')], True)


@pytest.mark.parametrize("template", SHAPES)
def test_with_tools_and_a_schema_the_model_may_still_call(server, script, way, template):
    server.use(template)
    script.say(write(template, "lookup", q="tides"))
    assert server.ask(way, tools=[LOOKUP], text=FORMAT, enable_thinking=False) == ([call("lookup", q="tides")], True)


def test_what_looks_like_a_call_in_a_json_answer_stays_there(server, script, way):
    server.use("tagged")
    answer = json.dumps({"a": "<tool_call><function=lookup></function></tool_call>"})
    script.say(answer)
    options = {"text": {"format": {"type": "json_object"}}, "enable_thinking": False}
    assert server.ask(way, tools=[LOOKUP], **options) == ([message(answer)], True)


@pytest.mark.parametrize("template", SHAPES)
def test_strict_arguments_validate_and_others_are_left_alone(server, script, way, template):
    server.use(template)
    script.say(write(template, "lookup", city="Oslo"))
    options = {"enable_thinking": False, "temperature": 0, "parallel_tool_calls": False}
    assert server.ask(way, tools=[LOOKUP | {"strict": True}], **options) == ([LIMA], True)
    assert server.ask(way, tools=[LOOKUP], **options) == ([call("lookup", city="Oslo")], True)


@pytest.mark.parametrize("template", SHAPES)
def test_tools_that_are_ruled_out_are_not_called_and_the_prompt_stays_as_it_was(server, script, way, template):
    server.use(template)
    script.say(write(template, "other", city="Lima"))
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "lookup"}]}
    options = {
        "tools": [LOOKUP | {"strict": True}, OTHER],
        "enable_thinking": False,
        "temperature": 0,
        "max_output_tokens": 200,
    }
    names = [
        [item["name"] for item in server.ask(way, tool_choice=choice, **options)[0] if "name" in item]
        for choice in ("auto", "none", allowed)
    ]
    assert names[:2] == [["other"], []]
    assert "other" not in names[2]
    assert script.prompts[0] == script.prompts[1] == script.prompts[2]


@pytest.mark.parametrize(("limit", "count"), [({}, 3), ({"parallel_tool_calls": False}, 1), ({"max_tool_calls": 2}, 2)])
@pytest.mark.parametrize("strict", [False, True])
def test_the_number_of_calls_is_limited(server, script, limit, count, strict):
    script.say("\n".join([write("envelope", "lookup", city="Lima")] * 3))
    response = server.respond(True, input="Hi", tools=[LOOKUP | {"strict": strict}], **limit)
    assert (plain_items(response), response["status"]) == ([LIMA] * count, "completed")


@pytest.mark.parametrize("template", THINKERS)
def test_at_the_budget_the_block_is_closed_and_the_model_answers(server, script, template):
    server.use(template)
    script.say(thinking(template, "你 hm `" * 200))
    for budget in (0, 21, 22, 23, 24, 25):
        response = server.respond(
            True, input="Hi", reasoning={"max_tokens": budget}, temperature=0, max_output_tokens=200
        )
        *thoughts, answer = plain_items(response)
        assert [item["type"] for item in [*thoughts, answer]] == ["reasoning"] * bool(budget) + ["message"]
        assert all(set(item["text"]) <= set("你 hm`") for item in thoughts)
        assert budget <= response["usage"]["output_tokens_details"]["reasoning_tokens"] <= budget + 16


def test_an_effort_sets_the_budget_and_a_grammar_follows_it(server, script, way):
    server.use("envelope", reasoning={"budgets": {"low": 10}})
    script.say("<think>" + "~" * 500)
    options = {"tools": [LOOKUP], "tool_choice": "required", "reasoning_effort": "low", "temperature": 0}
    assert server.ask(way, **options) == ([thought("~" * 10), LIMA], True)


def test_steering_outlasts_a_requeue(server, script):
    script.say("<think>" + "~" * 2000)
    response = server.respond(input="Hi", tools=[LOOKUP], tool_choice="required", thinking_budget=1500, temperature=0)
    assert plain_items(response) == [thought("~" * 1500), LIMA]


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("template", THINKERS)
def test_a_turn_is_never_reasoning_alone(server, script, way, template, closed):
    server.use(template)
    format = corpus.dialect(template).format
    script.say(thinking(template, "Pondering.").removesuffix("" if closed else format.own_pair.end))
    script.say(format.write_answer("The answer."), when="Pondering.")
    assert server.ask(way) == ([thought("Pondering."), message("The answer.")], True)


def test_a_model_that_would_stop_again_is_made_to_say_something(server, script):
    script.say("<think>Pondering.")
    script.say("", when="Pondering.")
    reasoning, answer = plain_items(server.respond(input="Hi", temperature=0))
    assert (reasoning, bool(answer["text"].strip())) == (thought("Pondering."), True)


@pytest.mark.parametrize("end", ["", "\n</think>"])
@pytest.mark.parametrize(
    ("draft", "options", "promoted"),
    [
        (("lookup", "Oslo"), {"tools": [LOOKUP]}, True),
        (("lookup", "Lima"), {"tools": [LOOKUP | {"strict": True}], "tool_choice": "required"}, True),
        (("lookup", "Oslo"), {"tools": [LOOKUP | {"strict": True}], "tool_choice": "required"}, False),
        (("other", "Lima"), {"tools": [LOOKUP, OTHER], "tool_choice": {"type": "function", "name": "lookup"}}, False),
    ],
)
def test_a_call_in_the_reasoning_is_promoted_only_if_it_will_do(server, script, way, draft, options, promoted, end):
    server.use("tagged")
    written = write("tagged", draft[0], city=draft[1])
    script.say(f"Pondering.\n{written}{end}")
    script.say("", when="Pondering.")
    expected = (
        [thought("Pondering."), call(draft[0], city=draft[1])]
        if promoted
        else [thought(f"Pondering.\n{written}"), LIMA]
    )
    assert server.ask(way, temperature=0, **options) == (expected, True)


def test_prompted_reasoning_makes_a_plain_model_think_first(server, script, way):
    server.use("plain", reasoning={"prompted": True})
    script.say("Hm.\n</think>\n\nYes.")
    assert server.ask(way) == ([thought("Hm."), message("Yes.")], True)
    prompt = script.decode(script.prompts[-1])
    assert "Think first" in prompt and prompt.endswith("assistant\n<think>\n")
    script.say("Yes.")
    assert server.ask(way, reasoning_effort="none") == ([message("Yes.")], True)
    assert "hink" not in script.decode(script.prompts[-1])


def test_a_prefilled_answer_is_continued_under_the_schema_or_refused(server, script):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": '{"city": "Li'}]
    assert plain_items(server.respond(input=history, text=FORMAT, temperature=0))[0]["text"].replace("\n", "") == 'ma"}'
    history[1]["content"] = "Well,"
    assert "cannot be continued" in server.refusal("responses", {"input": history, "text": FORMAT})["message"]


@pytest.mark.parametrize("template", SHAPES)
def test_custom_and_namespaced_tools_come_back_in_their_own_form_and_replay(server, script, template):
    server.use(template)
    format = {"type": "grammar", "syntax": "lark", "definition": PATCH_GRAMMAR}
    tools = [{"type": "custom", "name": "apply_patch", "format": format}, {"type": "web_search"}]
    tools.append({"type": "namespace", "name": "mcp__wiki", "tools": [LOOKUP | {"type": "function"}]})
    history = [{"role": "user", "content": "Hi"}]
    script.say(write(template, "apply_patch", input=PATCH))
    script.say(write(template, "mcp__wiki__lookup", city="Lima"), when="Patched.")

    [patch] = server.respond(True, input=history, tools=tools, enable_thinking=False)["output"]
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "apply_patch", PATCH)
    history += [patch, {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "Patched."}]
    [found] = server.respond(True, input=history, tools=tools, enable_thinking=False)["output"]
    assert (found["namespace"], found["name"], found["arguments"]) == ("mcp__wiki", "lookup", '{"city": "Lima"}')
    history += [found, {"type": "function_call_output", "call_id": found["call_id"], "output": "Found."}]
    server.respond(input=history, tools=tools, enable_thinking=False)
    replayed = script.decode(script.prompts[-1])
    assert write(template, "apply_patch", input=PATCH) in replayed
    assert write(template, "mcp__wiki__lookup", city="Lima") in replayed
    assert "*** Add File: " in replayed.partition("Hi")[0]  # the grammar, in the tool's description


@pytest.mark.parametrize("stream", [False, True])
def test_chat_has_custom_tools_too(server, script, stream):
    script.say(write("envelope", "edit", input=PATCH))
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"type": "custom", "custom": {"name": "edit"}}]}
    [made] = server.chat(stream, **body)["choices"][0]["message"]["tool_calls"]
    assert (made["type"], made["custom"]) == ("custom", {"name": "edit", "input": PATCH})


def test_what_is_left_out_or_not_enforced_is_logged_once(server, script, caplog):
    plan._log_once.cache_clear()
    tool = {"type": "custom", "name": "edit", "format": {"type": "grammar", "syntax": "lark", "definition": "no good"}}
    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            server.respond(input="Hi", tools=[tool, {"type": "web_search"}])
    assert [("web_search" in line, "edit" in line) for line in caplog.messages] == [(True, False), (False, True)]


def test_one_jobs_grammar_failing_leaves_the_others_alone(server, script):
    server.use("tagged")
    # Each letter adds more ways to parse the text so far, until llguidance gives up on it.
    rules = "start: " + " | ".join(f"a{i}" for i in range(60))
    rules += "".join(f'\na{i}: "~" a{i} "{i}"? | "~"' for i in range(60))
    tool = {"type": "custom", "name": "edit", "format": {"type": "grammar", "syntax": "lark", "definition": rules}}
    script.say(write("tagged", "edit", input="~" * 1000), when="doomed")
    script.say("word " * 400, when="bystander", delay=0.001)
    with ThreadPoolExecutor() as pool:
        bystander = pool.submit(server.respond, input="bystander", enable_thinking=False)
        doomed = server.respond(True, input="doomed", tools=[tool], enable_thinking=False)
    assert doomed["status"] == "failed" and "grammar" in doomed["error"]["message"]
    assert plain_items(bystander.result()) == [message("word " * 400)]


@pytest.mark.parametrize("name", corpus.INDEX)
def test_a_model_that_writes_noise_is_held_to_every_template_of_the_corpus(server, script, name):
    """Few of these templates' markers are tokens of the scripted model, and its stop token is not theirs."""
    server.use(template={"file": str(corpus.SHARED / "templates" / corpus.INDEX[name]["file"])})
    tools = [{"name": key, "parameters": schema} for key, schema in SCHEMAS.items()]
    for seed in range(2):
        options = {"input": "Hi", "temperature": 100, "seed": seed, "thinking_budget": 8, "enable_thinking": bool(seed)}
        *_, made = plain_items(server.respond(True, tools=tools, tool_choice="required", max_tool_calls=1, **options))
        jsonschema.validate(made["arguments"], SCHEMAS[made["name"]])
        format = {"type": "json_schema", "schema": SCHEMAS["tag_note"]}
        *_, answer = plain_items(server.respond(text={"format": format}, **options))
        jsonschema.validate(json.loads(answer["text"]), SCHEMAS["tag_note"])
