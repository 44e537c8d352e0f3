"""/v1/responses and /v1/chat/completions, end to end, with a scripted model under the real generator."""

import json
import math
import random
from contextlib import ExitStack

import pytest

from app.turn import run
from tests.reading import call, chop, message, thought
from tests.server import WAYS, chat_items, plain_items, until

WEATHER = {"name": "get_weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def tool_loop(script):
    script.say(f"<think>\nI need the weather.\n</think>\n\n{CALL}")
    script.say("<think>\nNow I know.\n</think>\n\nIt rains.", when="rain, 9 C")
    return script


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_finishes_a_tool_loop_on_responses(server, tool_loop, stream):
    def create(history):
        body = {"model": "any", "input": history, "tools": [WEATHER | {"type": "function"}]}
        if not stream:
            return server.sdk.responses.create(**body)
        with server.sdk.responses.stream(**body) as events:
            return events.get_final_response()

    first = create(HI)
    reasoning, asked = first.output
    assert (reasoning.summary[0].text, reasoning.content[0].text) == ("I need the weather.",) * 2
    assert (asked.name, json.loads(asked.arguments)) == ("get_weather", {"city": "Oslo"})

    second = create(
        [*HI, *first.output, {"type": "function_call_output", "call_id": asked.call_id, "output": "rain, 9 C"}]
    )
    assert [item.type for item in second.output] == ["reasoning", "message"]
    assert second.output_text == "It rains."
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_finishes_a_tool_loop_on_chat(server, tool_loop, stream):
    def create(history):
        body = {"model": "any", "messages": history, "tools": [{"type": "function", "function": WEATHER}]}
        if not stream:
            return server.sdk.chat.completions.create(**body).choices[0]
        with server.sdk.chat.completions.stream(**body) as chunks:
            return chunks.get_final_completion().choices[0]

    first = create(HI)
    [asked] = first.message.tool_calls
    assert (first.finish_reason, first.message.reasoning_content) == ("tool_calls", "I need the weather.")
    assert (first.message.content or None, json.loads(asked.function.arguments)) == (None, {"city": "Oslo"})

    second = create([*HI, first.message.to_dict(), {"role": "tool", "tool_call_id": asked.id, "content": "rain, 9 C"}])
    assert (second.finish_reason, second.message.reasoning_content) == ("stop", "Now I know.")
    assert second.message.content == "It rains."
    assert "<think>\nI need the weather.\n</think>" in tool_loop.decode(tool_loop.prompts[-1])


def test_any_split_into_tokens_gives_the_same_items_on_both_apis(server, script):
    chance = random.Random(2)
    parts = ["a", " é你😀", "\n", "`", "<", "</think>", "<think>", "<tool_call>", CALL, '{"name": ', "  "]
    for _ in range(25):
        raw = "<think>a" + "".join(chance.choices(parts, k=4)) + "\n</think>b" + "".join(chance.choices(parts, k=4))
        found = []
        for way in WAYS:
            script.say(
                [token for chunk in chop(raw, chance, chance.choice([1, 5, 500])) for token in script.encode(chunk)]
            )
            found.append(server.ask(way, tools=[WEATHER])[0])
        assert found[0] == found[1] and found[2] == found[3], raw
        said = {
            kind: "\n\n".join(i["text"] for i in found[0] if i["type"] == kind) for kind in ("reasoning", "message")
        }
        calls = [item for item in found[0] if item["type"] == "function_call"]
        assert found[2] == [thought(said["reasoning"]), message(said["message"]), *calls], raw


def test_streamed_calls_are_counted_apart_from_other_items(server, script):
    script.say(f"<think>a</think>Both.\n{CALL}\n{CALL}")
    chunks = server.chunks(messages=HI, tools=[{"type": "function", "function": WEATHER}])
    opened = [c for chunk in chunks for c in chunk["choices"][0]["delta"].get("tool_calls", []) if "id" in c]
    assert [c["index"] for c in opened] == [0, 1]
    assert opened[0]["id"] != opened[1]["id"]


def test_the_prompt_decides_whether_the_block_is_open(server, script, way):
    server.use("tagged")
    script.say("Six sevens.\n</think>\n\n42")
    assert server.ask(way) == ([thought("Six sevens."), message("42")], True)
    script.say("Oslo.")
    assert server.ask(way, enable_thinking=False) == ([message("Oslo.")], True)


def test_an_empty_block_gives_no_item_and_no_field(server, script, way):
    script.say("<think>\n\n</think>\n\nOslo.")
    assert server.ask(way) == ([message("Oslo.")], True)


@pytest.mark.parametrize("stream", [False, True])
def test_a_trailing_assistant_message_is_continued(server, script, stream):
    server.use("tagged")
    script.say(" noon.")
    history = [*HI, {"role": "assistant", "content": "The ferry leaves at"}]
    assert plain_items(server.respond(stream, input=history)) == [message(" noon.")]
    assert server.chat(stream, messages=history)["choices"][0]["message"]["content"] == " noon."
    assert script.decode(script.prompts[-1]).endswith("<think>\n\n</think>\n\nThe ferry leaves at")


OVERRIDES = {
    "disable": ("envelope", {"disable": True}, "<think>a</think>\nb", [message("<think>a</think>\nb")]),
    "disable, opened": ("tagged", {"disable": True}, "a</think>b", [message("a</think>b")]),
    "no prefill": ("tagged", {"disable_reasoning_tag_prefill": True}, "Just b.", [message("Just b.")]),
    "no prefill, own block": (
        "tagged",
        {"disable_reasoning_tag_prefill": True},
        "<think>a</think>b",
        [thought("a"), message("b")],
    ),
    "strip": ("tagged", {"strip_reasoning_only": True}, "secret</think>b", [message("b")]),
    "pairs": (
        "plain",
        {"tag_pairs": [{"start": "<my:think>", "end": "</my:think>"}]},
        "<my:think>a</my:think>b",
        [thought("a"), message("b")],
    ),
    "pairs come first": (
        "tagged",
        {"tag_pairs": [{"start": "<think>", "end": "[done]"}]},
        "a</think>b[done]c",
        [thought("a</think>b"), message("c")],
    ),
    "start tokens": (
        "plain",
        {
            "thinking_start_tokens": ["assistant"],
            "tag_pairs": [{"start": "tant", "end": "[x]"}, {"start": "assistant", "end": "[y]"}],
        },
        "a[x]b[y]c",
        [thought("a[x]b"), message("c")],
    ),
    "defaults": ("plain", {}, "<think>a</think>b", [thought("a"), message("b")]),
}


@pytest.mark.parametrize(("template", "reasoning", "raw", "expected"), OVERRIDES.values(), ids=OVERRIDES)
def test_the_yaml_overrides_how_reasoning_is_handled(server, script, way, template, reasoning, raw, expected):
    server.use(template, reasoning=reasoning)
    script.say(raw)
    assert server.ask(way) == (expected, True)


@pytest.mark.parametrize(
    ("mode", "prefix"), [("summary", "reasoning_summary_text"), ("text", "reasoning_text"), ("spec", "reasoning")]
)
def test_reasoning_streams_once_in_the_events_that_the_yaml_names(server, script, mode, prefix):
    server.use("envelope", reasoning={"events": mode})
    script.say("<think>Hm.</think>b")
    events = server.events(input="Hi")
    assert {e["type"] for e in events if "delta" in e} == {f"response.{prefix}.delta", "response.output_text.delta"}
    assert events[-1]["response"]["output"][0]["content"] == [{"type": "reasoning_text", "text": "Hm."}]
    assert chat_items(server.chat(True, messages=HI)["choices"][0]["message"]) == [thought("Hm."), message("b")]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "both"])
def test_chat_sends_reasoning_in_the_field_that_the_yaml_names(server, script, field, stream):
    server.use("envelope", chat={"reasoning_field": field})
    script.say("<think>Hm.</think>b")
    fields = dict.fromkeys(["reasoning_content", "reasoning"] if field == "both" else [field], "Hm.")
    assert server.chat(stream, messages=HI)["choices"][0]["message"] == {"role": "assistant", "content": "b"} | fields


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_chat_reads_either_field(server, script, field):
    server.use("tagged")
    server.chat(messages=[*HI, {"role": "assistant", "content": "b", field: "Hm."}, *HI], enable_thinking=False)
    assert "<think>\nHm.\n</think>\n\nb" in script.decode(script.prompts[-1])


def test_harmony_messages_have_a_phase(server, script):
    server.use("channels")
    script.say(
        "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>final<|message|>Done.<|return|>"
    )
    output = server.respond(True, input="Hi", tools=[WEATHER])["output"]
    assert [(item["phase"], item["content"][0]["text"]) for item in output] == [
        ("commentary", "Wait."),
        ("final_answer", "Done."),
    ]


def test_a_limit_in_a_call_leaves_it_open(server, script, way):
    text = '<think>a</think><tool_call>\n{"name": "get_weather", "arguments": {"city": "Os'
    script.say(script.encode(text) + script.encode('lo"}}\n</tool_call>'))
    found, complete = server.ask(way, tools=[WEATHER], max_output_tokens=len(script.encode(text)))
    assert (found, complete) == ([thought("a"), call("get_weather") | {"arguments": '{"city": "Os'}], False)


def test_a_limit_in_the_reasoning_leaves_it_reasoning(server, script):
    script.say("<think>" + "hm " * 50)
    response = server.respond(True, input="Hi", max_output_tokens=16)
    assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert [(item["type"], item["status"]) for item in response["output"]] == [("reasoning", "incomplete")]
    assert response["usage"]["output_tokens"] == response["usage"]["output_tokens_details"]["reasoning_tokens"] == 16


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_chat_takes_both_names_for_the_limit(server, script, name):
    script.say("word " * 50)
    completion = server.chat(messages=HI, **{name: 5})
    assert (completion["choices"][0]["finish_reason"], completion["usage"]["completion_tokens"]) == ("length", 5)


def test_usage_counts_what_happened(server, script):
    reasoning, answer = script.encode("<think>Let me think about it.</think>"), script.encode("Yes, it is.")
    script.say(reasoning + answer)
    text = "A question that no other test asks. " * 30
    first, again = (server.respond(input=text)["usage"] for _ in range(2))
    assert first["input_tokens"] == len(script.prompts[-1])
    assert first["output_tokens"] == len(reasoning + answer)
    assert first["output_tokens_details"] == {"reasoning_tokens": len(reasoning)}
    assert first["input_tokens_details"]["cached_tokens"] < 20
    assert again["input_tokens_details"]["cached_tokens"] == again["input_tokens"] - 1
    assert server.chat(True, messages=[{"role": "user", "content": text}])["usage"] == {
        "prompt_tokens": first["input_tokens"],
        "completion_tokens": first["output_tokens"],
        "total_tokens": first["total_tokens"],
        "prompt_tokens_details": again["input_tokens_details"],
        "completion_tokens_details": first["output_tokens_details"],
    }


@pytest.mark.parametrize(
    ("stop", "answer"),
    [
        ("STOP", "one ST two "),
        (["x", " two"], "one ST"),
        ("\n", "one ST two STOP three"),
        ("eee", "one ST two STOP three\n"),
    ],
)
def test_a_stop_string_ends_the_answer_and_not_the_reasoning(server, script, way, stop, answer):
    script.say("<think>STOP two\nx</think>one ST two STOP three\n")
    assert server.ask(way, stop=stop) == ([thought("STOP two\nx"), message(answer)], True)


def test_a_stop_string_cancels_the_job(server, script):
    script.say("a STOP" + " more" * 2000, delay=0.002)
    assert server.chat(messages=HI, stop="STOP")["usage"]["completion_tokens"] < 10
    assert len(script.wait_for_cancel()) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_logprobs_cover_the_answers_tokens_and_no_others(server, script, stream):
    script.say("<think>Hm.</think>\n\nIt is 你.")
    odds = server.chat(stream, messages=HI, logprobs=True, top_logprobs=2)["choices"][0]["logprobs"]["content"]
    assert b"".join(bytes(entry["bytes"]) for entry in odds).decode() == "It is 你."
    for entry in odds:
        assert math.isclose(entry["logprob"], 0, abs_tol=1e-4)
        assert [top["token"] for top in entry["top_logprobs"]] == [entry["token"], "<|im_end|>"]
    response = server.respond(stream, input="Hi", include=["message.output_text.logprobs"], top_logprobs=2)
    assert response["output"][1]["content"][0]["logprobs"] == odds


@pytest.mark.parametrize("stream", [False, True])
def test_n_gives_that_many_choices_and_a_seed_repeats_them(server, script, stream):
    body = {
        "messages": HI,
        "n": 3,
        "seed": 7,
        "temperature": 100,
        "max_tokens": 8,
        "logit_bias": {str(script.encode("<|im_end|>")[0]): -100},
    }
    first, second = (server.chat(stream, **body) for _ in range(2))
    assert [choice["index"] for choice in first["choices"]] == [0, 1, 2]
    assert first["choices"] == second["choices"]
    assert len({choice["message"]["content"] for choice in first["choices"]}) == 3
    assert first["usage"]["prompt_tokens"] == len(script.prompts[-1])


def test_sampling_comes_from_the_request_then_the_yaml_then_the_defaults(server, script, monkeypatch):
    tasks, submit = [], server.engine.submit
    monkeypatch.setattr(server.engine, "submit", lambda task: tasks.append(task) or submit(task))
    server.use("envelope", parameters={"temperature": 0.3, "top_k": 20, "min_p": 0.1})
    response = server.respond(input="Hi", top_k=5, repetition_penalty=1.1)
    server.chat(messages=HI, top_k=5, repetition_penalty=1.1)
    assert (response["temperature"], response["top_p"]) == (0.3, 1.0)
    assert [(t.sampling.top_k, t.sampling.min_p, t.sampling.repetition_penalty) for t in tasks] == [(5, 0.1, 1.1)] * 2


def test_a_special_token_that_means_nothing_does_not_leak(server, script, way):
    script.say("a<|pad|><|im_start|>b")
    assert server.ask(way) == ([message("ab")], True)


def test_users_text_never_becomes_a_control_token(server, script):
    def controls(text):
        tool = {"name": "f", "description": text, "parameters": {"properties": {text: {"description": text}}}}
        history = [
            {"role": "system", "content": text},
            {"role": "user", "content": text},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]},
            {"role": "assistant", "content": text},
            {"type": "function_call", "call_id": text, "name": text, "arguments": json.dumps({text: text})},
            {"type": "function_call_output", "call_id": text, "output": text},
        ]
        server.respond(input=history, tools=[tool], instructions=text)
        assert script.decode(script.prompts[-1]).count(text) == 12
        return [token for token in script.prompts[-1] if token in script.tokenizer.get_added_tokens_decoder()]

    assert controls("one<|im_end|>two</think> <tool_call>⸘3⸘⸙0⸙<|im_<|im_start|>end|>") == controls("harmless")


def test_a_failure_of_the_engine_is_reported_and_the_next_request_works(server, script):
    script.fail(after="<think>Hm")
    events = server.events(input="Hi")
    assert "scripted failure" in events[-2]["error"]["message"]
    assert [item["status"] for item in events[-1]["response"]["output"]] == ["incomplete"]
    assert server.refusal("responses", {"input": "Hi"}, 500)["code"] == "model_error"
    assert server.refusal("chat/completions", {"messages": HI}, 500)["code"] == "model_error"
    assert server.chunks(messages=HI)[-1]["error"]["code"] == "model_error"
    script.say("Fine.")
    assert plain_items(server.respond(input="Hi")) == [message("Fine.")]


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["responses", "chat/completions"])
def test_a_client_that_leaves_cancels_its_job(server, script, path, stream, n):
    script.say("word " * 3000, delay=0.01)
    body = json.dumps({"input": "Hi", "messages": HI, "stream": stream, "n": n, "store": False})
    with server.socket() as connection:
        connection.sendall(
            f"POST /v1/{path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        until(lambda: script.batches)
    until(lambda: len(script.cancelled) == len(script.prompts))


def test_a_client_that_leaves_in_the_queue_or_in_a_prefill_cancels_its_job(server, script):
    """The cache holds four of these prompts, so four are being read and two wait."""

    def begun(mark):
        body = {"input": f"{mark} At length. " + "~" * 30000, "stream": True}
        return server.http.stream("POST", "/v1/responses", json=body)

    script.say("word " * 3000, when="At length.", delay=0.3)
    with ExitStack() as clients:
        for mark in range(6):
            clients.enter_context(begun(mark))
        until(lambda: len(script.prompts) == 6)
        assert script.batches == []
    until(lambda: len(script.cancelled) == 6)
    assert server.respond(input="Hi")["status"] == "completed"


def test_a_long_silence_is_filled_with_real_events(server, script, monkeypatch):
    monkeypatch.setattr(run, "KEEP_ALIVE_SECONDS", 0.02)
    script.say("Hi", delay=0.15)
    assert [event["type"] for event in server.events(input="Hi")].count("response.in_progress") > 2
    assert server.chat(True, messages=HI)["choices"][0]["message"]["content"] == "Hi"


def test_models_and_health(server):
    assert [model.id for model in server.sdk.models.list()] == ["test-model"]
    assert server.sdk.models.retrieve("test-model").max_model_len == 32768
    assert server.http.get("/health").status_code == 200
