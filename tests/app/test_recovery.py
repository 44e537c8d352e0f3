"""A server outlives its engine."""

import asyncio
import os
import signal
import sys
from types import SimpleNamespace

import httpx
import pytest

from app.engine.errors import EngineError
from app.models import recovery
from app.models.model import Model
from tests.bench.machine import family
from tests.corpus import OWN_FILES
from tests.process import SCRIPTED, serving
from tests.scripted import Script, make_model
from tests.server import frames, until


@pytest.mark.skipif(sys.platform != "linux", reason="finds the engine in /proc")
def test_a_killed_engine_fails_its_request_and_comes_back(tmp_path):
    folder = make_model(tmp_path / "model", OWN_FILES["tagged"].read_text(encoding="utf-8"), ["<think>", "</think>"])
    script = Script(folder)
    with serving([*SCRIPTED, folder, 0], tmp_path / "home") as server, httpx.Client(base_url=server.url) as http:
        health = server.url.removesuffix("v1") + "health"
        script.say("Hm.</think>Noted.")
        first = http.post("responses", json={"input": "Hi"}).json()

        script.say("word " * 3000, delay=0.05)
        with http.stream("POST", "responses", json={"input": "Go on.", "stream": True}) as reply:
            until(lambda: len(script.prompts) == 2)
            [engine] = set(family(server.pid)) - {server.pid}
            os.kill(engine, signal.SIGKILL)
            last = frames(reply.read().decode())[-1]
        assert last["type"] == "response.failed"
        assert "killed" in last["response"]["error"]["message"]
        assert http.get(health).status_code == 503
        assert http.get(f"responses/{first['id']}").json() == first

        until(lambda: http.get(health).status_code == 200)
        script.say("Hm.</think>Back.")
        second = http.post("responses", json={"input": "So?", "previous_response_id": first["id"]}).json()
        assert second["output"][-1]["content"][0]["text"] == "Back."

        server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=30)[1]  # returns once the new engine has gone too


def test_the_pause_doubles_with_each_failure_and_a_long_life_resets_it(monkeypatch, caplog):
    clock, pauses = SimpleNamespace(now=0), []
    starts = [EngineError("No memory."), OSError("No processes."), *[5] * 5, 3600, 5]  # or the seconds lived

    class Mortal:
        alive, ready = True, SimpleNamespace(context_size=1)

        def __init__(self, seconds):
            self.seconds = seconds

        async def death(self):
            clock.now += self.seconds
            self.alive = False
            return "It died."

    async def start():
        if not starts:
            raise asyncio.CancelledError
        if isinstance(outcome := starts.pop(0), Exception):
            raise outcome
        return Mortal(outcome)

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(recovery, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(recovery, "asyncio", SimpleNamespace(sleep=sleep))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(recovery.keep_running(Model(None, Mortal(5)), start))
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60, 1, 2]
    assert "again in 2 s. No memory." in caplog.text
