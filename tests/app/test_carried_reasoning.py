"""Reasoning gets back to the model, whatever a client keeps of it."""

import pytest

from app.history.recall import Recall
from app.history.sealing import Sealer
from app.store.home import Home
from responses.items import FunctionCall, Reasoning, ReasoningText

TOOL = {"type": "function", "name": "f"}
CALL = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'
HI = {"role": "user", "content": "Hi"}


def replay(server, script, items, call_id="unknown"):
    made = {"type": "function_call", "call_id": call_id, "name": "f", "arguments": "{}"}
    server.respond(
        input=[HI, *items, made, {"type": "function_call_output", "call_id": call_id, "output": "a"}], tools=[TOOL]
    )
    return script.decode(script.prompts[-1])


@pytest.fixture
def output(server, script):
    script.say(f"<think>My own thought.</think>{CALL}")
    return server.respond(input=[HI], tools=[TOOL], store=False)["output"]


def test_the_sealed_blob_alone_carries_the_reasoning_and_does_not_show_it(server, script, output):
    blob = output[0]["encrypted_content"]
    assert blob.startswith("ponder1.") and "thought" not in blob
    assert "My own thought." in replay(
        server, script, [{"type": "reasoning", "summary": [], "encrypted_content": blob}]
    )


def test_a_blob_that_is_foreign_or_changed_falls_back_to_the_items_text(server, script, output):
    own = output[0]["encrypted_content"]
    changed = own[:30] + ("A" if own[30] != "A" else "B") + own[31:]
    for blob in ("gAAAAforeign", changed, "ponder1.", "ponder1.é", Sealer("other").seal("Theirs.", "reasoning", "")):
        item = {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": "A summary."}],
            "encrypted_content": blob,
        }
        assert "<think>\nA summary.\n</think>" in replay(server, script, [item])


def test_reasoning_that_a_client_dropped_is_restored_by_its_call_id_once(server, script, output):
    for kept in ([], [{"type": "reasoning", "summary": []}], [output[0]], [{"role": "assistant", "content": "Wait."}]):
        assert replay(server, script, kept, output[1]["call_id"]).count("My own thought.") == 1
    assert "My own thought." not in replay(server, script, [])


def test_it_is_restored_for_chat_clients_too(server, script):
    script.say(f"<think>My own thought.</think>{CALL}\n{CALL}")
    tools = [{"type": "function", "function": {"name": "f"}}]
    calls = server.chat(True, messages=[HI], tools=tools)["choices"][0]["message"]["tool_calls"]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "a"} for call in calls]
    server.chat(messages=[HI, {"role": "assistant", "content": None, "tool_calls": calls}, *results], tools=tools)
    assert script.decode(script.prompts[-1]).count("My own thought.") == 1


def test_the_record_is_bounded_and_forgets_the_oldest():
    recall = Recall(capacity=3000)
    for id in "abcd":
        recall.remember(
            "", [Reasoning(content=[ReasoningText(id * (9000 if id == "d" else 1000))]), FunctionCall(id, "f")]
        )
    assert [len(list(recall.restore("", [FunctionCall(id, "f")]))) for id in "abcd"] == [1, 2, 2, 1]


def test_the_secret_outlives_a_restart_and_can_be_replaced(tmp_path, monkeypatch):
    monkeypatch.delenv("PONDER_SECRET", raising=False)
    blob = Sealer(Home(tmp_path).secret).seal("a", "reasoning", "")
    assert Sealer(Home(tmp_path).secret).open(blob, "reasoning", "") == "a"
    assert Sealer(Home(tmp_path).secret).open(blob, "compaction", "") is None
    monkeypatch.setenv("PONDER_SECRET", "chosen")
    assert Sealer(Home(tmp_path).secret).open(blob, "reasoning", "") is None
