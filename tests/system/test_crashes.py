"""What a client has been told is finished is still there after the server has been killed."""

import contextlib
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.bench.machine import family, is_alive
from tests.corpus import OWN_FILES
from tests.process import SCRIPTED, serving
from tests.scripted import Script, make_model
from tests.server import frames, until

KILLS = 20
CLIENTS = 6


@pytest.fixture
def folder(tmp_path):
    return make_model(tmp_path / "model", OWN_FILES["tagged"].read_text(encoding="utf-8"), ["<think>", "</think>"])


def converse(url, acknowledged, client):
    """Goes on from the last response that it saw end, in chains of five, until the server is gone."""
    with httpx.Client(base_url=url, timeout=60) as http, contextlib.suppress(httpx.TransportError):
        while True:
            previous = acknowledged[-1]["id"] if len(acknowledged) % 5 else None
            body = {"input": f"Turn {client}-{len(acknowledged)}.", "previous_response_id": previous, "stream": True}
            with http.stream("POST", "responses", json=body) as reply:
                assert reply.status_code == 200, reply.read()
                for line in reply.iter_lines():
                    if line.startswith('data: {"type":"response.completed"'):
                        acknowledged.append(json.loads(line.removeprefix("data: "))["response"])


def test_no_acknowledged_response_is_lost_to_a_kill(folder, tmp_path):
    script, chance = Script(folder), random.Random(9)
    script.say("Hm.</think>Noted.")
    clients = [[] for _ in range(CLIENTS)]
    last_before_a_kill = []
    for _ in range(KILLS):
        with serving([*SCRIPTED, folder, 0], tmp_path / "home") as server, ThreadPoolExecutor(CLIENTS) as pool:
            before = [len(seen) for seen in clients]
            talks = [pool.submit(converse, server.url, seen, number) for number, seen in enumerate(clients)]
            try:
                until(lambda: all(len(seen) > count for seen, count in zip(clients, before, strict=True)))  # noqa: B023
                time.sleep(chance.random() / 10)
            finally:
                server.kill()
            for talk in talks:
                talk.result()
        last_before_a_kill += [(number, len(seen) - 1) for number, seen in enumerate(clients)]

    with serving([*SCRIPTED, folder, 0], tmp_path / "home") as server, httpx.Client(base_url=server.url) as http:
        for response in (response for seen in clients for response in seen):
            assert http.get(f"responses/{response['id']}").json() == response
        for client, turn in last_before_a_kill:
            script.clear()
            http.post(
                "responses", json={"input": "More.", "previous_response_id": clients[client][turn]["id"]}
            ).raise_for_status()
            prompt = script.decode(script.prompts[0])
            assert all(f"Turn {client}-{earlier}." in prompt for earlier in range(turn - turn % 5, turn + 1))
            assert prompt.count("Hm.") == turn % 5 + 1


def test_what_a_crash_cut_off_has_failed_but_another_servers_start_fails_nothing(folder, tmp_path):
    Script(folder).say("word " * 3000, delay=0.05)
    with serving([*SCRIPTED, folder, 0], tmp_path / "home") as first:
        id = httpx.post(f"{first.url}/responses", json={"input": "Hi", "background": True}).json()["id"]
        with serving([*SCRIPTED, folder, 0], tmp_path / "home") as second:
            url = f"{second.url}/responses/{id}"
            assert httpx.get(url).json()["status"] in ("queued", "in_progress")
            [engine] = set(family(first.pid)) - {first.pid}
            first.kill()
            first.wait(30)
            until(lambda: not is_alive(engine))
            assert httpx.get(url).json()["status"] == "failed"
            [event] = frames(httpx.get(url, params={"stream": "true", "starting_after": 7000}).text)
            assert (event["type"], event["sequence_number"]) == ("response.failed", 7001)
