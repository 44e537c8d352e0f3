"""Compaction, truncation and counting, in a window of 32,768 tokens. A `~` is one token."""

import re

import pytest

from tests import spec

RULES = {"role": "developer", "content": "Keep to the rules."}
TOOL = {"type": "function", "name": "f"}


def user(text):
    return {"role": "user", "content": text}


def loop(rounds, size):
    return [
        item
        for i in range(rounds)
        for item in (
            {"type": "function_call", "call_id": f"c{i}", "name": "f", "arguments": f'{{"round": "R{i}R"}}'},
            {"type": "function_call_output", "call_id": f"c{i}", "output": f"O{i}O" + "~" * size},
        )
    ]


def last_prompt(script):
    return script.decode(script.prompts[-1])


def test_compact_gives_the_models_own_summary_sealed_and_keeps_the_instructions(server, script):
    script.say("<think>Hm.</think>They launch on Tuesday.", when="Write a summary")
    compacted = server.post("responses/compact", {"model": "a", "input": [RULES, user("Launch when?")]}).json()
    spec.validate(compacted, "CompactResource")
    assert [item["type"] for item in compacted["output"]] == ["message", "compaction"]
    assert "Tuesday" not in str(compacted) and compacted["usage"]["input_tokens"] == len(script.prompts[-1])
    server.respond(input=[*compacted["output"], user("Go on.")])
    assert [
        text in last_prompt(script) for text in ("Keep to the rules.", "They launch on Tuesday.", "Launch when?")
    ] == [True, True, False]


def test_compact_needs_a_model_and_something_to_compact(server):
    assert server.refusal("responses/compact", {"input": "a"})["param"] == "model"
    assert server.refusal("responses/compact", {"model": "a"})["param"] == "input"


@pytest.mark.parametrize("stream", [False, True])
def test_a_trigger_is_answered_by_a_compaction_that_replaces_the_chain(server, script, stream):
    script.say("A summary.", when="Write a summary")
    first = server.respond(input=[RULES, user("Old words. " * 60)], tools=[TOOL])
    compacted = server.respond(
        stream, input=[{"type": "compaction_trigger"}], previous_response_id=first["id"], tools=[TOOL]
    )
    assert [item["type"] for item in compacted["output"]] == ["compaction"]
    assert compacted["usage"]["input_tokens_details"]["cached_tokens"] > first["usage"]["input_tokens"] - 20
    server.respond(input="Go on.", previous_response_id=compacted["id"])
    assert [text in last_prompt(script) for text in ("Keep to the rules.", "A summary.", "Old words")] == [
        True,
        True,
        False,
    ]


def test_a_history_that_overflows_is_summarised_in_parts_and_none_is_skipped(server, script):
    script.say("So far.", when="Write a summary")
    compacted = server.post("responses/compact", {"model": "a", "input": [user("The task."), *loop(3, 25_000)]}).json()
    prompts = [script.decode(prompt) for prompt in script.prompts]
    assert sum(prompt.count("~") for prompt in prompts) == 75_000
    assert re.findall(r"The task|[RO]\d[RO]", "".join(prompts)) == [
        "The task",
        "R0R",
        "O0O",
        "R1R",
        "O1O",
        "R2R",
        "O2O",
    ]
    assert ["So far." in prompt for prompt in prompts] == [False] + [True] * (len(prompts) - 1)
    assert compacted["usage"]["input_tokens"] == sum(map(len, script.prompts))


def test_a_summary_that_fails_is_an_error_and_no_compaction(server, script):
    script.fail(when="Write a summary")
    assert server.refusal("responses/compact", {"model": "a", "input": "a"}, 500)["code"] == "model_error"


def test_a_compaction_that_cannot_be_opened_is_refused(server, script):
    script.say("<think>Hm.</think>a")
    for blob in ("opaque", server.respond(input="Hi")["output"][0]["encrypted_content"]):
        error = server.refusal("responses", {"input": [{"type": "compaction", "encrypted_content": blob}, user("a")]})
        assert error["code"] == "invalid_encrypted_content"


def test_truncation_drops_the_oldest_rounds_whole_and_keeps_the_rules_and_the_task(server, script):
    history = [RULES, user("The task."), *loop(50, 1000)]
    assert server.refusal("responses", {"input": history})["code"] == "context_length_exceeded"
    assert server.respond(input=history, truncation="auto")["truncation"] == "auto"
    prompt = last_prompt(script)
    rounds = re.findall(r"R(\d+)R", prompt)
    assert rounds == re.findall(r"O(\d+)O", prompt) == [str(i) for i in range(50 - len(rounds), 50)]
    assert 10 < len(rounds) < 30 and "Keep to the rules." in prompt and "The task." in prompt


def test_truncation_cuts_at_the_same_place_for_several_turns(server, script):
    usages = [
        server.respond(input=[user("A task."), *loop(rounds, 1000)], truncation="auto")["usage"]
        for rounds in range(40, 46)
    ]
    assert sum(usage["input_tokens"] - usage["input_tokens_details"]["cached_tokens"] < 1200 for usage in usages) >= 4


def test_truncation_never_cuts_into_the_last_message(server):
    body = {"input": [user("a"), user("~" * 40_000)], "truncation": "auto"}
    assert server.refusal("responses", body)["code"] == "context_length_exceeded"


def test_input_tokens_counts_the_real_prompt_even_one_that_overflows(server, script):
    first = server.respond(input="Hi")["id"]
    body = {"input": "More.", "previous_response_id": first, "tools": [TOOL], "instructions": "Be brief."}
    assert (
        server.sdk.responses.input_tokens.count(**body).input_tokens == server.respond(**body)["usage"]["input_tokens"]
    )
    assert server.sdk.responses.input_tokens.count(input="~" * 40_000).input_tokens > 40_000
