"""The log, request ids, metrics, the trace and the API's own description."""

import json
import logging
import re

import httpx
import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.watch import logs
from tests.app.test_websocket import Client, opened
from tests.process import SCRIPTED, starting
from tests.server import until


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO, "app")
    caplog.handler.setFormatter(logs._Text("%(message)s"))
    return lambda: caplog.text.splitlines()


def samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}


def test_each_request_has_one_line_with_its_figures_and_none_of_its_text(server, script, lines, way):
    script.say("<think>Private thought.</think>Private answer.")
    server.ask(way, "Private question.")
    thought, answer = (len(script.encode(text)) for text in ("<think>Private thought.</think>", "Private answer."))
    [line] = lines()
    assert re.fullmatch(
        rf"response model=test-model status=completed input={len(script.prompts[-1])} cached=\d+ "
        rf"output={thought + answer} reasoning={thought} seconds=[\d.]+ first_token=[\d.]+ "
        r"tokens_per_second=[\d.]+ id=resp_\w+ request_id=req_\w+",
        line,
    )


def test_so_has_one_that_is_refused_fails_or_is_left(server, script, lines):
    server.refusal("responses", {"input": "a", "previous_response_id": "Private"})
    script.fail(when="Fail.")
    server.refusal("responses", {"input": "Fail."}, 500)
    script.say("word " * 3000, when="At length.", delay=0.05)
    with server.http.stream("POST", "/v1/responses", json={"input": "At length.", "stream": True}):
        until(lambda: len(script.prompts) == 2)
    with_status = until(lambda: len(lines()) == 3 and [re.search(r"status=(\w+)", line)[1] for line in lines()])
    assert (with_status, "Private" in "".join(lines())) == (["400", "failed", "disconnected"], False)


@pytest.mark.parametrize(
    ("given", "kept"), [("trace-1.a:b", True), ("a status=fine", False), ("a" * 129, False), ("", False)]
)
def test_a_request_id_is_sent_back_and_logged(server, script, lines, given, kept):
    for path in ("/v1/responses", "/nowhere"):
        id = server.http.post(path, json={"input": "a"}, headers={"x-request-id": given}).headers["x-request-id"]
        assert (id == given, lines()[-1].endswith(f" request_id={id}")) == (kept, True)


def test_a_websocket_has_a_request_id_too(server, script, lines):
    with opened(server) as connection:
        Client(connection).create(input="a")
        assert lines()[-1].endswith(connection.response.headers["x-request-id"])


def test_metrics_add_up_what_was_served(server, script):
    script.say("<think>Hm.</think>Noted.")
    before = samples(server)
    usage = server.respond(input="Hi")["usage"]
    server.refusal("responses", {"input": 7})
    after = samples(server)
    expected = {
        ("ponder_responses_total", "completed", "test-model"): 1,
        ("ponder_errors_total", "400"): 1,
        ("ponder_tokens_total", "input", "test-model"): usage["input_tokens"],
        ("ponder_tokens_total", "output", "test-model"): usage["output_tokens"],
        ("ponder_first_token_seconds_count", "test-model"): 1,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected} == expected
    assert (after["ponder_model_loaded", "test-model"], after[("ponder_jobs",)]) == (1, 0)


def test_as_json_every_line_is_an_object_the_engines_too(scripted_folder, script, tmp_path):
    (config := tmp_path / "config.yaml").write_text("server: {log_format: json}")
    script.fail()
    with starting([*SCRIPTED, scripted_folder, 0, config], tmp_path) as server:
        until(lambda: '"serving"' in server.log())
        url = json.loads(server.log().splitlines()[-1])["url"]
        httpx.post(f"{url}/v1/responses", json={"input": "Hi"}, headers={"x-request-id": "mine"})
        *_, failure, response = map(json.loads, server.log().splitlines())
    assert (failure["level"], "scripted failure" in failure["exception"]) == ("error", True)
    assert response.items() >= {"message": "response", "status": "failed", "request_id": "mine", "output": 0}.items()


def test_a_trace_is_the_exact_prompt_and_output_and_is_given_only_to_who_asks(server, script):
    script.say(raw := "<think>Hm.</think>Noted.")
    response = server.respond(input="Hi", include=["ponder.trace"])
    trace = response.pop("trace")
    assert (trace["prompt"], trace["output"]) == (script.decode(script.prompts[-1]), raw)
    assert "shape: envelope" in trace["dialect"]
    assert server.http.get(f"/v1/responses/{response['id']}").json() == response
    assert "trace" not in server.respond(input="Hi")
    server.use("envelope", reasoning={"strip_reasoning_only": True})
    assert "Hm." not in str(server.respond(input="Hi", include=["ponder.trace"]))


def test_the_description_has_every_route_and_fits_what_is_sent(server, script):
    document = server.http.get("/openapi.json").json()
    routes = {route.path_format for route in server.application.routes if route.path.startswith("/v1")}
    assert set(document["paths"]) == routes | {"/health", "/metrics"}
    script.say("<think>Hm.</think>Noted.")
    body = {"input": "Hi", "messages": [{"role": "user", "content": "Hi"}]}
    for path in ("/v1/responses", "/v1/chat/completions"):
        operation = document["paths"][path]["post"]
        for value, part in (
            (body, operation["requestBody"]),
            (server.http.post(path, json=body).json(), operation["responses"]["200"]),
        ):
            jsonschema.validate(value, part["content"]["application/json"]["schema"] | document)
    assert "POST /v1/conversations/{id}/items" in server.http.get("/docs").text
