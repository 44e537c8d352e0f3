"""Bad input gets a 4xx that names the field or the cause."""

import copy
import json
import random
import re

import pytest

from tests.reading import message
from tests.server import plain_items

HI = [{"role": "user", "content": "Hi"}]
TOOL = {"type": "function", "name": "f", "parameters": {"type": "object", "properties": {"a": {"type": "string"}}}}


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("responses", {}, "input"),
        ("responses", {"input": 7}, "input"),
        ("responses", {"input": [*HI, {"type": "dance"}]}, "input[1].type"),
        ("responses", {"input": [{"role": "wizard", "content": "a"}]}, "input[0].role"),
        ("responses", {"input": [{"type": "function_call", "name": "f"}]}, "input[0].call_id"),
        ("responses", {"input": [{"role": "user", "content": [{"type": "input_video"}]}]}, "input[0].content[0].type"),
        ("responses", {"input": "a", "temperature": "hot"}, "temperature"),
        ("responses", {"input": "a", "top_p": 2}, "top_p"),
        ("responses", {"input": "a", "max_output_tokens": 0}, "max_output_tokens"),
        ("responses", {"input": "a", "reasoning": {"effort": "huge"}}, "reasoning.effort"),
        ("responses", {"input": "a", "tools": [{"type": "function"}]}, "tools[0].name"),
        ("responses", {"input": "a", "tools": [TOOL | {"name": "a b\n"}]}, "tools[0].name"),
        ("responses", {"input": "a", "tool_choice": "required"}, "tool_choice"),
        ("responses", {"input": "a", "tools": [TOOL], "tool_choice": {"type": "function", "name": "g"}}, "tool_choice"),
        ("responses", {"input": "a", "text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ("chat/completions", {}, "messages"),
        ("chat/completions", {"messages": []}, "messages"),
        ("chat/completions", {"messages": [{"role": "tool", "tool_call_id": "x", "content": "a"}]}, "messages"),
        ("chat/completions", {"messages": HI, "n": 0}, "n"),
        ("chat/completions", {"messages": HI, "logit_bias": {"999999": 1}}, "logit_bias"),
        ("chat/completions", {"messages": HI, "logit_bias": {"word": 1}}, "logit_bias"),
        ("chat/completions", {"messages": HI, "functions": [{"name": "f"}]}, "functions"),
        ("chat/completions", {"messages": HI, "modalities": ["audio"]}, "modalities[0]"),
    ],
)
def test_a_wrong_field_is_named(server, path, body, param):
    for stream in (False, True):
        error = server.refusal(path, body | {"stream": stream})
        assert (error["type"], error["param"]) == ("invalid_request_error", param)


@pytest.mark.parametrize("path", ["responses", "chat/completions"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"input": "\xff"}', b'{"input": NaN}'], ids=range(5))
def test_a_body_that_is_not_a_json_object_is_refused(server, path, body):
    assert server.refusal(path, body)["code"] == "invalid_json"


@pytest.mark.parametrize("path", ["responses", "chat/completions"])
def test_a_body_that_is_too_deep_to_decode_is_told_the_limit(server, path):
    assert "nested more than 100 levels" in server.refusal(path, b"[" * 100_000)["message"]


def test_a_schema_that_is_nested_too_deeply_is_refused(server):
    schema = '{"items":' * 900 + "{}" + "}" * 900
    body = f'{{"input": "a", "tools": [{{"name": "f", "parameters": {schema}}}]}}'
    assert server.refusal("responses", body.encode())["type"] == "invalid_request_error"


def test_half_an_emoji_becomes_a_replacement_character(server, script):
    script.say("Fine.")
    reply = server.http.post("/v1/responses", content=rb'{"input": "a\ud83d \\ud83d \ud83d\ude00"}')
    assert plain_items(reply.json()) == [message("Fine.")]
    assert "a\ufffd \\ud83d 😀" in script.decode(script.prompts[-1])


def test_a_prompt_that_overflows_is_refused_with_both_numbers_and_one_that_fits_gets_the_rest(server, script):
    script.say("word " * 100)
    base = server.respond(input="~", max_output_tokens=1)["usage"]["input_tokens"] - 1
    for path, body in (("responses", "input"), ("chat/completions", "messages")):
        error = server.refusal(path, {body: [{"role": "user", "content": "~" * (33000 - base)}]})
        assert error["code"] == "context_length_exceeded"
        assert "33000" in error["message"] and "32768" in error["message"]
    response = server.respond(input="~" * (32760 - base), max_output_tokens=32000)
    assert (response["status"], response["usage"]["output_tokens"]) == ("incomplete", 8)


def test_a_prompt_that_is_far_too_long_is_refused_without_being_counted_to_its_end(server):
    error = server.refusal("responses", {"input": "~" * 20_000_000})
    assert error["code"] == "context_length_exceeded"
    assert re.search(r"has over \d{6} tokens", error["message"])


def test_null_stands_for_absent_in_items_and_their_parts(server, script):
    image = {"type": "input_image", "image_url": "data:,", "detail": None, "file_id": None}
    history = [
        {"type": "reasoning", "id": None, "summary": [{"type": "reasoning_text", "text": "a"}], "content": None},
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}", "status": None, "namespace": None},
        {"type": "function_call_output", "call_id": "1", "output": [image]},
    ]
    assert server.respond(input=history, tools=None, reasoning={"effort": None})["status"] == "completed"


def test_a_template_that_raises_gives_its_reason(server):
    server.use("tagged")
    error = server.refusal("responses", {"input": "a", "chat_template_kwargs": {"reasoning_effort": "huge"}})
    assert "No such effort." in error["message"]


def test_other_routes_and_methods_get_the_error_body(server):
    assert server.refusal("nothing", {}, 404)["type"] == "not_found"
    assert server.refusal("models", {}, 405)["type"] == "invalid_request_error"


SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "array", "items": {"enum": ["x"]}, "maxItems": 2}, "b": {"anyOf": [{"$ref": "#"}]}},
    "required": ["a"],
}
RICH = {
    "responses": {
        "input": [
            {
                "role": "user",
                "content": [{"type": "input_text", "text": "a"}, {"type": "input_file", "file_data": "YQ=="}],
            },
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}], "encrypted_content": "x"},
            {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "a"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [TOOL | {"parameters": SCHEMA, "strict": True}]}],
        "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "f"}]},
        "reasoning": {"effort": "low", "max_tokens": 1},
        "chat_template_kwargs": {"enable_thinking": True},
        "stop": ["a"],
    },
    "chat/completions": {
        "messages": [
            {
                "role": "user",
                "content": [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "a"}}],
            },
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "1", "content": "a"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
        "tool_choice": "required",
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
        "logit_bias": {"1": 1},
        "seed": 1,
    },
}


def places(value):
    for key, entry in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(entry)


@pytest.mark.parametrize("template", ["tagged", "literal"])
@pytest.mark.parametrize("path", RICH)
def test_no_mangled_request_gets_a_500(server, script, path, template):
    server.use(template)
    chance = random.Random(path + template)
    for _ in range(200):
        body = json.loads(json.dumps(RICH[path]))
        parent, key = chance.choice(list(places(body)))
        parent[key] = copy.deepcopy(
            chance.choice([None, "", "x", -1, 2**70, 0.5, True, False, [], {}, [[]], {"type": []}])
        )
        reply = server.http.post(f"/v1/{path}", json=body | {"max_output_tokens": 2, "max_tokens": 2})
        assert reply.status_code in (200, 400, 404), (key, parent, reply.text)
