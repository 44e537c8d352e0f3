"""Client libraries, each in a small program that streams a tool loop and prints what its user would see."""

import pytest

from tests.clients.launch import PROGRAMS, PYTHON, launch

FIRST, SECOND, ANSWER = "I need the weather.", "Now I know.", "It rains in Tromsø."
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Tromsø"}}\n</tool_call>'

LOOPS = [
    ("with_openai.py", "stateless", "http"),
    ("with_openai.py", "stored", "http"),
    ("with_openai.py", "websocket", "websocket"),
    ("with_openai.py", "chat", "chat"),
    ("with_agents.py", "responses", "http"),
    ("with_agents.py", "chat", "chat"),
    ("with_pydantic_ai.py", "responses", "http"),
    ("with_pydantic_ai.py", "reasoning-ids", "http"),
    ("with_pydantic_ai.py", "chat", "chat"),
    ("with_ai_sdk.js", "stored", "http"),
    ("with_ai_sdk.js", "stateless", "http"),
    ("with_ai_sdk.js", "open-responses", "http"),
]


@pytest.fixture
def loop(server, script, tmp_path):
    script.say(f"<think>\n{FIRST}\n</think>\n\n{CALL}")
    script.say(f"<think>\n{SECOND}\n</think>\n\n{ANSWER}", when="rain, 9 C")

    def run(program, mode):
        shown = {}
        interpreter = PYTHON if program.endswith(".py") else "node"
        for line in launch([interpreter, PROGRAMS / program, f"{server.url}/v1", mode], tmp_path):
            shown[line["kind"]] = shown.get(line["kind"], "") + line["text"]
        return shown

    return run


def assert_the_turn_came_back_once(script):
    _, second = map(script.decode, script.prompts)
    assert f"<think>\n{FIRST}\n</think>\n\n{CALL}<|im_end|>" in second
    assert second.count(FIRST) == 1


@pytest.mark.parametrize(("program", "mode", "transport"), LOOPS)
def test_a_library_finishes_a_tool_loop_and_shows_the_reasoning(loop, script, received, program, mode, transport):
    assert loop(program, mode) == {"reasoning": FIRST + SECOND, "tool": "Tromsø", "text": ANSWER}
    assert list(received) == [transport]
    assert_the_turn_came_back_once(script)


def test_the_model_keeps_its_reasoning_though_the_ai_sdk_ignores_it_on_chat(loop, script, received):
    assert loop("with_ai_sdk.js", "chat") == {"tool": "Tromsø", "text": ANSWER}
    assert FIRST not in str(received["chat"])
    assert_the_turn_came_back_once(script)
