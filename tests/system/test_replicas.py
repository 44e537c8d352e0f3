"""Two replicas on one PostgreSQL, behind HAProxy."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from types import SimpleNamespace

import httpx
import pytest
from websockets.sync.client import connect

from tests import spec
from tests.corpus import OWN_FILES
from tests.process import SCRIPTED, greeted, starting
from tests.scripted import Script, make_model
from tests.server import frames, until
from tests.system.programs import haproxy
from tests.system.talks import KEY, STYLES, Talk

TALKS, TURNS = 20, 5
LONG = [*range(33, 90), *range(90, 33, -1), *range(33, 90, 2), *range(33, 90, 3)]  # with nothing to draft


@contextmanager
def replica(folder, url, secret="secret"):
    """Yields before it has started, so that several can start together."""
    template, tags = OWN_FILES["tagged"].read_text(encoding="utf-8"), ["<think>", "</think>"]
    script = Script(make_model(folder / "model", template, tags, ["<|im_start|>"], context=65536))
    script.say("Hm.\n</think>\n\nNoted, and at some length.", delay=0.002)
    script.say([*script.encode("Hm.</think>"), *LONG], when="At length.", delay=0.02)
    script.say("word " * 3000, when="Without end.", delay=0.1)
    environment = {"PONDER_DATABASE_URL": url, "PONDER_SECRET": secret, "PONDER_API_KEYS": "key"}
    with starting([*SCRIPTED, script.folder, 0], folder / "home", **environment) as process:
        process.script = script
        yield process


@contextmanager
def started(folder, url):
    with (
        replica(folder / "a", url) as a,
        replica(folder / "b", url) as b,
        haproxy(greeted(a).root, greeted(b).root) as router,
        httpx.Client(headers=KEY, timeout=60) as http,
    ):
        yield SimpleNamespace(a=a, b=b, router=router, http=http, url=url)


@pytest.fixture(scope="module")
def cluster(postgresql, tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster"), postgresql.new_database()) as cluster:
        yield cluster


@pytest.fixture
def doomed(postgresql, tmp_path):
    with started(tmp_path, postgresql.new_database()) as cluster:
        yield cluster


def begin(cluster, replica, input):
    return cluster.http.post(f"{replica.url}/responses", json={"input": input, "background": True}).json()["id"]


def status(cluster, replica, id):
    return cluster.http.get(f"{replica.url}/responses/{id}").json()["status"]


@contextmanager
def talking(name):
    with ExitStack() as stack, ThreadPoolExecutor(TALKS) as pool:
        talks = [stack.enter_context(Talk(STYLES[i % len(STYLES)], f"{name}-{i}")) for i in range(TALKS)]

        def play(*roots):
            return [pool.submit(lambda talk=talk: [talk.turn(root) for root in roots]) for talk in talks]

        yield talks, play


def cached_tokens(name, *roots):
    with talking(name) as (talks, play):
        for future in play(*roots):
            future.result()
    return sum(talk.cached for talk in talks)


def test_the_router_keeps_the_cache_and_a_kill_loses_no_acknowledged_turn(doomed):
    a, b, router = doomed.a, doomed.b, doomed.router
    alone = cached_tokens("alone", *[a.root] * TURNS)
    alternating = cached_tokens("alternating", a.root, b.root, a.root, b.root, a.root)
    before = len(a.script.prompts), len(b.script.prompts)
    with talking("routed") as (talks, play):
        for future in play(*[router] * TURNS):
            future.result()
        routed = sum(talk.cached for talk in talks)
        shares = len(a.script.prompts) - before[0], len(b.script.prompts) - before[1]
        print(f"Of one replica's cached tokens: {routed / alone:.1%} routed, {alternating / alone:.1%} alternating.")
        assert alternating < 0.9 * alone <= routed
        assert min(talk.cached for talk in talks) > 0.9 * alone / TALKS
        assert min(shares) >= TALKS * TURNS / 4

        going = play(*[router] * TURNS)
        until(lambda: sum(len(talk.said) for talk in talks) > TALKS * (TURNS + 1))
        a.kill()
        for future in going:
            future.result()

    assert any(talk.retries for talk in talks)
    prompts = [b.script.decode(prompt) for prompt in b.script.prompts]
    for talk in talks:
        last = [prompt for prompt in prompts if talk.said[-1] in prompt][-1]
        assert len(talk.said) == 2 * TURNS and all(question in last for question in talk.said)
        assert last.count("Noted") >= 2 * TURNS - 1
        for response in talk.responses:
            assert doomed.http.get(f"{router}/v1/responses/{response['id']}").json() == response


def test_a_dead_replicas_work_has_failed_and_a_restart_fails_no_others(doomed, tmp_path):
    a, b = doomed.a, doomed.b
    lost, kept = begin(doomed, a, "Without end."), begin(doomed, b, "Without end.")
    with doomed.http.stream("GET", f"{b.url}/responses/{lost}?stream=true") as following:
        until(lambda: status(doomed, b, lost) == "in_progress")
        a.kill()
        events = frames(following.read().decode())
    assert (events[-1]["type"], status(doomed, b, lost)) == ("response.failed", "failed")
    assert [event["sequence_number"] for event in events] == list(range(len(events))) and len(events) > 3
    with replica(tmp_path / "again", doomed.url) as again:
        greeted(again)
        assert [status(doomed, again, id) for id in (lost, kept)] == ["failed", "in_progress"]


def test_a_replica_that_stops_finishes_its_stream_while_the_router_sends_the_rest_elsewhere(doomed):
    def ask(input):
        return doomed.http.post(f"{doomed.router}/v1/responses", json={"input": input, "prompt_cache_key": "same"})

    with ThreadPoolExecutor() as pool:
        long = pool.submit(ask, "At length.")
        stopping = until(lambda: next((each for each in (doomed.a, doomed.b) if each.script.prompts), None))
        stopping.terminate()
        while stopping.poll() is None:
            assert ask("Hi").status_code == 200
        assert (long.result().json()["status"], ask("Hi").status_code) == ("completed", 200)


def test_a_replica_with_another_secret_refuses_to_start(cluster, tmp_path):
    with replica(tmp_path, cluster.url, secret="another") as stranger:
        assert (stranger.wait(60), "PONDER_SECRET is not the one" in stranger.log()) == (1, True)


def test_one_replica_follows_and_continues_what_another_runs(cluster):
    a, b, http = cluster.a, cluster.b, cluster.http
    id = begin(cluster, a, "At length.")
    assert http.post(f"{b.url}/responses", json={"input": "So?", "previous_response_id": id}).status_code == 400
    with http.stream("GET", f"{b.url}/responses/{id}?stream=true") as reply:
        lines = (line for line in reply.iter_lines() if line.startswith("data: "))
        start = [json.loads(line.removeprefix("data: ")) for line in islice(lines, 9)]
        assert status(cluster, a, id) == "in_progress"
    rest = frames(http.get(f"{b.url}/responses/{id}?stream=true&starting_after=8").text)
    spec.check_events([*start, *rest])
    assert [*start, *rest] == frames(http.get(f"{a.url}/responses/{id}?stream=true").text)

    sealed = {"type": "reasoning", "encrypted_content": rest[-1]["response"]["output"][0]["encrypted_content"]}
    for body in ({"input": "So?", "previous_response_id": id}, {"input": [sealed, {"role": "user", "content": "So?"}]}):
        http.post(f"{b.url}/responses", json=body | {"max_output_tokens": 1}).raise_for_status()
        assert "Hm." in b.script.decode(b.script.prompts[-1])


def test_one_replica_cancels_or_deletes_what_another_runs(cluster):
    a, b, http = cluster.a, cluster.b, cluster.http
    counts = len(a.script.prompts), len(a.script.cancelled)
    cancelled, deleted = (begin(cluster, a, "Without end.") for _ in range(2))
    until(lambda: len(a.script.prompts) == counts[0] + 2)
    assert http.post(f"{b.url}/responses/{cancelled}/cancel").json()["status"] == "cancelled"
    assert http.delete(f"{b.url}/responses/{deleted}").json()["deleted"]
    until(lambda: len(a.script.cancelled) == counts[1] + 2)
    until(lambda: http.get(f"{a.url}/responses/{deleted}").status_code == 404)


def test_a_restart_of_the_database_fails_no_response(cluster, postgresql):
    id = begin(cluster, cluster.a, "Without end.")
    postgresql.control("stop")
    assert cluster.http.get(f"{cluster.b.url}/responses/{id}").json()["error"]["code"] == "store_error"
    postgresql.control("start")
    assert status(cluster, cluster.b, id) in ("queued", "in_progress")
    assert cluster.http.post(f"{cluster.b.url}/responses/{id}/cancel").json()["status"] == "cancelled"


def test_the_router_holds_back_no_event(cluster):
    """The response would take minutes, and these few events fill no buffer."""
    body = {"input": "Without end.", "stream": True}
    with cluster.http.stream("POST", f"{cluster.router}/v1/responses", json=body, timeout=2) as reply:
        assert len(list(islice((line for line in reply.iter_lines() if line.endswith(".delta")), 3))) == 3
    with connect(f"ws{cluster.router.removeprefix('http')}/v1/responses", additional_headers=KEY) as socket:
        socket.send(json.dumps({"type": "response.create", **body}))
        assert [json.loads(socket.recv(2))["type"] for _ in range(6)][-1].endswith(".delta")


@pytest.mark.parametrize("size", [100_000, 5_000_000])
def test_the_router_passes_a_large_body(cluster, size):
    body = {"input": "Hi", "padding": "x" * size}
    assert cluster.http.post(f"{cluster.router}/v1/responses", json=body).json()["status"] == "completed"
