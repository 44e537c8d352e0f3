"""A server outlives its engine, and no engine outlives its server."""

import asyncio
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from websockets.sync.client import connect

from app.engine.errors import EngineError
from app.models import slot
from tests.app.test_websocket import Client
from tests.bench.machine import is_alive
from tests.corpus import OWN_FILES
from tests.process import SCRIPTED, serving
from tests.scripted import Script, make_model
from tests.server import frames, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals, and looks in /proc")


@pytest.fixture
def script(tmp_path):
    return Script(make_model(tmp_path / "model", OWN_FILES["tagged"].read_text("utf-8"), ["<think>", "</think>"]))


@contextmanager
def served(script, settings=""):
    (config := script.folder.with_name("config.yaml")).write_text(settings)
    with (
        serving([*SCRIPTED, script.folder, 0, config], script.folder.with_name("home")) as server,
        httpx.Client(base_url=server.url, timeout=60) as server.http,
    ):
        server.health = lambda: httpx.get(f"{server.root}/health")
        yield server


@contextmanager
def streaming(server, script, input):
    """Gives a function that waits for the last event."""
    count = len(script.prompts)
    with server.http.stream("POST", "responses", json={"input": input, "stream": True}) as reply:
        until(lambda: len(script.prompts) > count)
        yield lambda: frames(reply.read().decode())[-1]["response"]


def test_an_engine_that_is_killed_or_hangs_fails_its_request_and_comes_back(script):
    with served(script, "engine: {hang_seconds: 2}") as server:
        script.say("Hm.</think>Noted.")
        script.say("word " * 3000, when="Go on.", delay=0.05)
        script.hang(when="Stand still.")
        first = server.http.post("responses", json={"input": "Hi"}).json()

        with streaming(server, script, "Go on.") as ending:
            os.kill(script.engines[0], signal.SIGKILL)
            assert "killed" in ending()["error"]["message"]
        assert (server.health().status_code, server.health().json()) == (503, {"status": "unavailable"})
        assert server.http.get(f"responses/{first['id']}").json() == first
        second = server.http.post("responses", json={"input": "So?", "previous_response_id": first["id"]})
        assert (second.json()["status"], server.health().status_code) == ("completed", 200)

        with streaming(server, script, "Stand still.") as ending:
            until(lambda: server.health().status_code == 503)
            assert "hung" in ending()["error"]["message"]
        assert not is_alive(script.engines[1])
        until(lambda: server.health().status_code == 200)

        with streaming(server, script, "Stand still."):
            server.kill()
        until(lambda: not is_alive(script.engines[2]))
        assert "Traceback" not in server.log()


def test_sigterm_lets_every_kind_of_request_finish_and_takes_no_more(script):
    script.say([*script.encode("Hm.</think>"), *range(33, 90)], delay=0.03)
    with (
        served(script) as server,
        connect(f"ws{server.url.removeprefix('http')}/responses") as socket,
        ThreadPoolExecutor() as pool,
    ):
        over_socket = pool.submit(Client(socket).create, input="Hi")
        background = server.http.post("responses", json={"input": "Hi", "background": True}).json()["id"]
        until(lambda: len(script.prompts) == 2)
        with streaming(server, script, "Hi") as ending:
            server.terminate()
            until(lambda: server.health().json() == {"status": "draining"})
            assert server.http.post("responses", json={"input": "Late."}).status_code == 503
            assert (ending()["status"], over_socket.result()["status"]) == ("completed", "completed")
        assert (server.wait(30), is_alive(script.engines[0])) == (0, False)
    with served(script, "server: {drain_seconds: 0.2}") as server:
        assert server.http.get(f"responses/{background}").json()["status"] == "completed"
        script.say("word " * 3000, delay=0.05)
        with streaming(server, script, "Hi") as ending:
            server.terminate()
            assert "shut down" in ending()["error"]["message"]
        assert server.wait(30) == 0


def test_ctrl_c_ends_running_requests_at_once_with_a_terminal_event(script):
    script.say("word " * 3000, delay=0.05)
    with served(script, "server: {drain_seconds: 600}") as server:
        with streaming(server, script, "Hi") as ending:
            server.send_signal(signal.SIGINT)
            assert ending()["status"] == "failed"
        assert (server.wait(30), is_alive(script.engines[0]), "Traceback" in server.log()) == (0, False, False)


def test_the_pause_doubles_with_each_failure_and_a_long_life_resets_it(monkeypatch, caplog):
    clock, pauses = SimpleNamespace(now=0), []
    starts = [5, EngineError("No memory."), OSError("No processes."), *[5] * 5, 3600, 5]  # or the seconds lived

    class Mortal:
        def __init__(self, seconds):
            self.seconds = seconds

        async def death(self):
            clock.now += self.seconds
            return "It died."

        async def close(self):
            pass

    async def start(weights):
        if not starts:
            raise asyncio.CancelledError
        if isinstance(outcome := starts.pop(0), Exception):
            raise outcome
        return Mortal(outcome)

    async def sleep(seconds):
        pauses.append(seconds)

    async def keep():
        await asyncio.wait([slot.Slot("model", None, start, lambda *_: None).task])

    monkeypatch.setattr(slot, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(slot, "asyncio", SimpleNamespace(sleep=sleep, create_task=asyncio.create_task))
    asyncio.run(keep())
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60, 1, 2]
    assert "again in 2 s. No memory." in caplog.text
