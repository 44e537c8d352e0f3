"""Any history that is valid for the API renders on every template, with nothing dropped."""

import json
import re

import pytest

from responses.errors import InvalidRequest
from tests import corpus

FULL = {"type": "object", "properties": {"city": {"type": "string", "description": "W90W"}}, "required": ["city"]}
TOOLS = [{"name": "look", "description": "W91W", "parameters": FULL}, {"name": "peek", "parameters": FULL}]
PYDANTIC = {
    "type": "object",
    "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
    "properties": {
        "W1W": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "W2W": {"$ref": "#/$defs/Node"},
        "W3W": {"type": ["integer", "null"], "enum": [1, 2, None], "default": 1},
        "W4W": {"type": "array", "items": {}},
        "W5W": True,
    },
}


def say(role, content):
    return {"role": role, "content": content}


def user(text):
    return say("user", text)


def calls(id, word, name="look"):
    return {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps({"city": word})}


def result(id, output):
    return {"type": "function_call_output", "call_id": id, "output": output}


def thinks(text):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}], "encrypted_content": ""}


def parts(*texts):
    return [{"type": "input_text", "text": text} for text in texts]


LOOP = [user("W1W"), calls("call_" + "x" * 40, "W2W"), result("call_" + "x" * 40, "W3W")]
HISTORIES = {
    "developer": [say("developer", "W1W"), user("W2W")],
    "two systems": [say("system", "W1W"), say("developer", "W2W"), say("developer", "W3W"), user("W4W")],
    "a late system": [say("system", "W1W"), user("W2W"), say("assistant", "W3W"), say("system", "W4W"), user("W5W")],
    "a last system": [user("W1W"), say("developer", "W2W")],
    "a system in a loop": [*LOOP, say("developer", "W4W"), calls("b", "W5W"), result("b", "W6W")],
    "a system before a loop": [say("system", "W0W"), *LOOP],
    "only a system": [say("system", "W1W")],
    "two users": [user("W1W"), user("W2W")],
    "two assistants": [user("W1W"), say("assistant", "W2W"), say("assistant", "W3W"), user("W4W")],
    "an assistant first": [say("system", "W1W"), say("assistant", "W2W"), user("W3W")],
    "parts": [
        say("system", parts("W1W", "W2W")),
        user(parts("W3W", "W4W")),
        calls("a", "W5W"),
        result("a", parts("W6W")),
    ],
    "empty content": [
        user(""),
        say("assistant", None),
        user("W1W"),
        say("assistant", ""),
        calls("a", "W2W"),
        result("a", ""),
    ],
    "a tag that opens no block": [user("W1W"), say("assistant", "<think> is W2W"), user("W3W")],
    "a thought alone": [user("W1W"), thinks("hm"), user("W2W")],
    "text with a call": [user("W1W"), say("assistant", "W2W"), calls("a", "W3W"), result("a", "W4W")],
    "thought and text with a call, long ago": [
        *(user("W1W"), thinks("hm"), say("assistant", "W2W"), calls("a", "W3W"), result("a", "W4W")),
        *(say("assistant", "W5W"), user("W6W")),
    ],
    "a user after a result": [*LOOP, user("W4W")],
    "a call never answered": [user("W1W"), calls("a", "W2W"), user("W3W")],
    "two rounds": [*LOOP, calls("b", "W4W", "peek"), result("b", "W5W"), say("assistant", "W6W"), user("W7W")],
    "one id twice": [user("W1W"), calls("a", "W2W"), result("a", "W3W"), calls("a", "W4W"), result("a", "W5W")],
    "broken arguments": [user("W1W"), calls("a", "") | {"arguments": '{"city": "W2W'}, result("a", "W3W")],
    "arguments that are no object": [user("W1W"), calls("a", "") | {"arguments": "W2W ]"}, result("a", "W3W")],
}


def words(text):
    return list(dict.fromkeys(re.findall(r"W\dW", text)))


@pytest.mark.parametrize("name", corpus.ALL)
def test_every_text_reaches_the_prompt_in_its_order(name):
    for title, history in HISTORIES.items():
        for tools in (TOOLS, []):
            text = corpus.prompt(name, input=history, tools=tools)[1]
            assert words(text) == words(json.dumps(history)), (title, bool(tools), text)
            assert "None" not in text.partition("W1W")[2].replace("None`", ""), (title, text)
            assert ("W91W" in text) == bool(tools), title


@pytest.mark.parametrize("name", corpus.ALL)
def test_results_follow_the_order_of_their_calls(name):
    history = [user("W1W"), calls("a", "W2W"), calls("b", "W3W", "peek"), result("b", "W5W"), result("a", "W4W")]
    assert words(corpus.prompt(name, input=history, tools=TOOLS)[1]) in (
        ["W1W", "W2W", "W3W", "W4W", "W5W"],
        ["W1W", "W2W", "W4W", "W3W", "W5W"],  # one call to a message
    )


@pytest.mark.parametrize("name", corpus.ALL)
def test_bare_and_intricate_tools_are_shown(name):
    tools = [{"name": "W0W"}, {"name": "tree", "parameters": PYDANTIC}]
    assert sorted(words(corpus.prompt(name, input="Hi", tools=tools)[1])) == [f"W{i}W" for i in range(6)]


READ_REASONING = [*(n for n, entry in corpus.INDEX.items() if entry["observed"]["reasoning_fields"]), "named", "tagged"]


@pytest.mark.parametrize("name", [*READ_REASONING, *({"apertus"} & set(corpus.INDEX))])
def test_reasoning_in_a_loop_reaches_the_template_however_it_is_replayed(name):
    shown = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> W2W\n</details>\nW3W'
    in_content = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "W2W"}]}
    forms = [[thinks("W2W"), say("assistant", "W3W")], [in_content, say("assistant", "W3W")]]
    forms += [[say("assistant", "<think>\nW2W\n</think>\n\nW3W")], [say("assistant", shown)]]
    histories = ([user("W1W"), *form, calls("a", "W4W"), result("a", "W5W")] for form in forms)
    texts = {corpus.prompt(name, input=history, tools=TOOLS, enable_thinking=True)[1] for history in histories}
    assert [words(text) for text in texts] == [["W1W", "W2W", "W3W", "W4W", "W5W"]]


def test_the_items_of_one_answer_are_one_turn():
    history = [user("a"), thinks("b"), say("assistant", "c"), calls("1", "d"), calls("2", "e"), result("1", "f")]
    assert corpus.prompt("envelope", input=history, tools=TOOLS)[1].count("<|im_start|>assistant") == 2


def test_instructions_and_leading_developer_messages_become_one_system_turn():
    text = corpus.prompt("tagged", instructions="a", input=[say("developer", "b"), say("developer", "c"), user("d")])[1]
    assert "<|im_start|>system\na\n\nb\n\nc<|im_end|>" in text


def test_a_late_system_message_in_a_loop_joins_the_last_result():
    text = corpus.prompt("tagged", input=[*LOOP, say("developer", "Mode: review")], tools=TOOLS)[1]
    assert "<|im_start|>tool\nW3W\n\n[System message]\nMode: review<|im_end|>" in text


def test_text_that_a_template_would_drop_stands_where_the_model_wrote_it():
    text = corpus.prompt("channels", input=HISTORIES["text with a call"], tools=TOOLS)[1]
    assert "<|start|>assistant<|channel|>commentary<|message|>W2W<|end|><|start|>assistant to=functions.look" in text


def test_ponder_describes_tools_and_writes_calls_where_the_template_does_not():
    text = corpus.prompt("plain", input=LOOP, tools=TOOLS)[1]
    assert '<tool_call>\n{"name": "look", "arguments": {"city": "W2W"}}\n</tool_call><|im_end|>' in text
    assert "<|im_start|>user\n<tool_response>\nW3W\n</tool_response>" in text


@pytest.mark.parametrize("name", corpus.ALL)
def test_a_trailing_assistant_message_is_continued(name):
    prompt, text = corpus.prompt(name, input=[user("When?"), say("assistant", "The ferry leaves at")])
    assert text.endswith("The ferry leaves at")
    assert prompt.opening.state == "continuing"
    assert corpus.dialect(name).format.opening(text.removesuffix("The ferry leaves at")).state != "thinking"


def test_a_trailing_thought_is_continued():
    prompt, text = corpus.prompt("envelope", input=[user("When?"), say("assistant", "<think>\nLet me")])
    assert (text[-24:], prompt.opening.state) == ("assistant\n<think>\nLet me", "thinking")


def test_a_result_without_its_call_is_refused():
    with pytest.raises(InvalidRequest, match="No tool call with the id 'a'"):
        corpus.prompt("envelope", input=[user("Hi"), result("a", "b")])
