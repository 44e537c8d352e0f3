"""A folder of models behind one server, with real engines."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests import spec
from tests.bench.machine import is_alive
from tests.corpus import OWN_FILES
from tests.process import SCRIPTED, serving
from tests.scripted import Script, make_model
from tests.server import frames, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    folder, template = tmp_path_factory.mktemp("models"), OWN_FILES["tagged"].read_text(encoding="utf-8")
    scripts = [Script(make_model(folder / name, template, ["<think>", "</think>"], context=2048)) for name in "ab"]
    for script, top_k in zip(scripts, (20, 64), strict=True):
        (script.folder / "ponder.yaml").write_text(f"parameters: {{top_k: {top_k}}}")
        (script.folder / "generation_config.json").write_text('{"top_k": 5, "top_p": 0.5}')
        script.say("Hm.</think>Noted.")
    (folder / "b-quick.yaml").write_text("parameters: {model: ./b}\nreasoning: {effort: none}")
    with (
        serving([*SCRIPTED, folder, 0], tmp_path_factory.mktemp("home")) as server,
        httpx.Client(base_url=server.url, timeout=60) as server.http,
    ):
        server.folder, (server.a, server.b) = folder, scripts
        assert (server.a.engines, server.b.engines, "a, b, b-quick" in server.greeting) == ([], [], True)
        yield server


def ask(box, model, **body):
    return box.http.post("responses", json={"model": model, "input": "Hi"} | body)


def statuses(box):
    return [model["status"] for model in box.http.get("models").json()["data"]]


def waiting(box):
    return float(httpx.get(f"{box.root}/metrics").text.partition("\nponder_requests_waiting ")[2].split()[0])


def test_a_streams_on_while_requests_for_b_wait_and_then_b_loads_once_for_all(box):
    box.a.say([*box.a.encode("Hm.</think>"), *range(33, 90), *range(90, 33, -1)], when="At length.", delay=0.06)
    ask(box, "a").raise_for_status()
    assert statuses(box) == ["loaded", "unloaded", "unloaded"]
    before = len(box.a.prompts), len(box.b.engines)
    with ThreadPoolExecutor() as pool:
        long = pool.submit(ask, box, "a", input="At length.", stream=True)
        until(lambda: len(box.a.prompts) > before[0])
        plain, streamed = pool.submit(ask, box, "b"), pool.submit(ask, box, "b-quick", stream=True, top_k=3)
        too_long = [pool.submit(ask, box, "b", input="~ " * 5000, stream=stream) for stream in (False, True)]
        background, unwanted = (ask(box, "b", background=True).json()["id"] for _ in range(2))
        assert box.http.post(f"responses/{unwanted}/cancel").json()["status"] == "cancelled"
        with pytest.raises(httpx.ReadTimeout):
            box.http.post("responses", json={"model": "b", "input": "Gone."}, timeout=0.3)
        until(lambda: waiting(box) == 5)
        until(lambda: len(box.b.engines) > before[1])
        assert not is_alive(box.a.engines[-1])

    assert frames(long.result().text)[-1]["type"] == "response.completed"
    assert (plain.result().json()["model"], plain.result().json()["status"]) == ("b", "completed")
    spec.check_events(events := frames(streamed.result().text))
    assert [event["type"] for event in events[1:4]] == ["response.in_progress"] * 3
    assert (events[-1]["response"]["model"], events[-1]["type"]) == ("b-quick", "response.completed")
    errors = too_long[0].result().json()["error"], frames(too_long[1].result().text)[-1]["response"]["error"]
    assert (too_long[0].result().status_code, {error["code"] for error in errors}) == (400, {"context_length_exceeded"})
    until(lambda: box.http.get(f"responses/{background}").json()["status"] == "completed")
    assert (len(box.b.engines), len(box.b.prompts)) == (before[1] + 1, 3)
    assert statuses(box) == ["unloaded", "loaded", "loaded"]
    assert sorted((each["top_k"], each["top_p"], each["min_p"]) for each in box.b.samplings) == [
        (3, 0.5, 0),
        *[(64, 0.5, 0)] * 2,
    ]
    assert box.a.samplings[-1]["top_k"] == 20


def test_a_chain_goes_on_with_another_model_and_an_unknown_one_is_a_404_on_every_route(box):
    first = ask(box, "b", input="A first question.").json()["id"]
    ask(box, "b-quick", previous_response_id=first).raise_for_status()
    assert "A first question." in box.b.decode(box.b.prompts[-1])
    body = {"model": "c", "input": "Hi", "messages": [{"role": "user", "content": "Hi"}]}
    paths = ("responses", "responses/compact", "responses/input_tokens", "chat/completions")
    for reply in (box.http.get("models/c"), *(box.http.post(path, json=body) for path in paths)):
        assert (reply.status_code, reply.json()["error"]["code"]) == (404, "model_not_found")
        assert "a, b, b-quick" in reply.text


def test_an_edit_reloads_the_weights_only_if_it_must_and_one_that_cannot_load_is_taken_back(box):
    def edit(**engine):
        settings = {"parameters": {"model": "./b", "top_k": 9 + len(engine)}, "engine": engine}
        (box.folder / "b-quick.yaml").write_text(json.dumps(settings))
        return ask(box, "b-quick")

    ask(box, "b").raise_for_status()
    loads = len(box.b.engines)
    assert (edit().status_code, box.b.samplings[-1]["top_k"], len(box.b.engines)) == (200, 9, loads)
    refused = edit(context_size=1024, cache_size=512)
    assert (refused.status_code, "engine.cache_size" in refused.text) == (503, True)
    assert (ask(box, "b-quick").status_code, box.b.samplings[-1]["top_k"]) == (200, 9)
    assert "engine.cache_size" in box.http.get("models/b-quick").json()["problem"]
    assert "b-quick keeps its last good settings" in box.log()
