"""Requests in the shapes that Open WebUI's source builds. Open WebUI itself is not run."""

import html
import json

import pytest

from tests.reading import message, thought
from tests.server import chat_items, plain_items

HI = {"role": "user", "content": "Hi"}
THOUGHT = 'Is 1 < 2 & "true"?\n\nIt\'s so.'
QUOTED = "\n".join(f"> {line}" for line in THOUGHT.split("\n"))
DETAILS = (
    '<details type="reasoning" done="true" duration="2">\n<summary>Thought for 2 seconds</summary>\n{}\n</details>\n'
)
WEATHER = {"name": "get_weather", "description": "", "parameters": {"properties": {"city": {"type": "string"}}}}


def as_items(said):
    """A chat message as a connection of the type Responses sends it: with no field for its reasoning."""
    if said["role"] == "tool":
        yield {"type": "function_call_output", "call_id": said["tool_call_id"], "output": said["content"]}
    elif said["content"]:
        part = {"type": "output_text" if said["role"] == "assistant" else "input_text", "text": said["content"]}
        yield {"type": "message", "role": said["role"], "content": [part]}
    for call in said.get("tool_calls", []):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


@pytest.fixture(params=["chat", "responses"])
def send(request, server):
    """Both types of connection put the parameters at the top of the body, `reasoning_effort` too."""

    def chat(messages, tools=(), **parameters):
        tools = [{"type": "function", "function": tool} for tool in tools]
        completion = server.chat(True, model="test-model", messages=messages, tools=tools, **parameters)
        said = completion["choices"][0]["message"]
        return chat_items(said), [call["id"] for call in said.get("tool_calls", [])]

    def responses(messages, tools=(), **parameters):
        items = [item for said in messages for item in as_items(said)]
        tools = [{"type": "function", **tool, "strict": False} for tool in tools]
        response = server.respond(True, model="test-model", input=items, tools=tools, **parameters)
        return plain_items(response), [item["call_id"] for item in response["output"] if "call_id" in item]

    server.use("tagged")
    return chat if request.param == "chat" else responses


@pytest.mark.parametrize(
    "toggle",
    [
        {"think": False},
        {"reasoning_effort": "none"},
        {"enable_thinking": False},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ],
    ids=json.dumps,
)
def test_a_toggle_turns_thinking_off(send, script, toggle):
    script.say("Hello.")
    assert send([HI], **toggle)[0] == [message("Hello.")]
    assert script.decode(script.prompts[-1]).endswith("<think>\n\n</think>\n\n")


@pytest.mark.parametrize(
    ("toggle", "level"),
    [
        ({"think": True}, "medium"),
        ({"think": "low"}, "low"),
        ({"reasoning_effort": "low"}, "low"),
        ({"reasoning_effort": "high"}, "xhigh"),
        ({"chat_template_kwargs": {"enable_thinking": True}}, "medium"),
    ],
    ids=json.dumps,
)
def test_a_toggle_turns_thinking_on_though_the_yaml_has_it_off(send, server, script, toggle, level):
    server.use("tagged", reasoning={"effort": "none"})
    script.say("Hm.</think>Hello.")
    assert send([HI], **toggle)[0] == [thought("Hm."), message("Hello.")]
    assert script.decode(script.prompts[-1]).startswith(f"<|im_start|>effort\n{level}<")


@pytest.mark.parametrize(
    "block",
    [f"<think>{THOUGHT}</think>\n", DETAILS.format(QUOTED), DETAILS.format(html.escape(QUOTED))],
    ids=["tags", "details", "escaped details"],
)
def test_reasoning_replayed_inline_reaches_the_template_as_reasoning(send, script, block):
    send([HI, {"role": "assistant", "content": f"{block}Yes."}, HI])
    assert f"assistant\n<think>\n{THOUGHT}\n</think>\n\nYes.<|im_end|>" in script.decode(script.prompts[-1])


@pytest.mark.parametrize(
    "replay",
    [{"content": ""}, {"content": "", "reasoning_content": THOUGHT}, {"content": f"<think>{THOUGHT}</think>"}],
    ids=["dropped", "in its field", "inline"],
)
def test_the_thought_before_a_call_is_in_the_next_prompt_once(send, script, replay):
    call = "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>"
    written = f"{THOUGHT}\n</think>\n\n{call}"
    script.say(written)
    _, [id] = send([HI], [WEATHER])
    asked = {"id": id, "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
    result = {"role": "tool", "tool_call_id": id, "content": "rain"}
    send([HI, {"role": "assistant", "tool_calls": [asked], **replay}, result], [WEATHER])
    assert f"assistant\n<think>\n{written}<|im_end|>" in script.decode(script.prompts[-1])


def test_the_continue_button_goes_on_with_the_answer(send, script):
    script.say(" noon.")
    begun = {"role": "assistant", "content": "It leaves at"}
    assert send([HI, begun], continue_final_message=True, add_generation_prompt=False)[0] == [message(" noon.")]
