"""Past each limit a request is refused with its cause; at the limit it is not."""

import json
import socket
import tracemalloc

import pytest
from msgspec import structs
from websockets.exceptions import ConnectionClosedError

from app.engine.job import Job
from app.engine.protocol import Progress
from app.models import lease
from responses import limits
from tests.app.test_websocket import Client, opened
from tests.server import until

USER = {"role": "user", "content": "a"}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def functions(count, **more):
    return [{"name": f"f{number}", **more} for number in range(count)]


LARGE = {"description": "a" * limits.MOST_SCHEMA_BYTES}
CASES = {
    "depth": ("responses", {"metadata": {"a": nested(limits.MOST_DEPTH - 1)}}, "100 levels"),
    "ignored depth": ("conversations", {"unknown": nested(500)}, "100 levels"),
    "values": ("responses", {"unknown": [0] * limits.MOST_PUNCTUATION}, "brackets and commas"),
    "items": ("responses", {"input": [USER] * (limits.MOST_ITEMS + 1)}, "`input` has more than 50,000"),
    "messages": ("chat/completions", {"messages": [USER] * (limits.MOST_ITEMS + 1)}, "`messages` has more"),
    "conversation": ("conversations", {"items": [USER] * (limits.MOST_ITEMS + 1)}, "`items` has more"),
    "tools": ("responses", {"tools": functions(limits.MOST_TOOLS + 1)}, "`tools` has more than 2,048"),
    "chat tools": ("chat/completions", {"tools": [{"function": {"name": "f"}}] * 2049}, "`tools` has more"),
    "namespaces": (
        "responses",
        {"tools": [{"type": "namespace", "name": name, "tools": functions(1025)} for name in "ab"]},
        "`tools` has more",
    ),
    "parameters": ("responses", {"tools": functions(1, parameters=LARGE)}, "512 KiB"),
    "schema": ("responses", {"text": {"format": {"type": "json_schema", "schema": LARGE}}}, "512 KiB"),
}


@pytest.mark.parametrize(("path", "body", "cause"), CASES.values(), ids=CASES)
def test_a_request_past_a_limit_is_refused(server, script, path, body, cause):
    error = server.refusal(path, {"input": "a", "messages": [USER]} | body)
    assert (error["code"], cause in error["message"], script.prompts) == ("limit_exceeded", True, [])


def test_a_request_at_the_limits_is_served(server, script):
    assert server.respond(input="a", metadata={"a": nested(limits.MOST_DEPTH - 2)})["status"] == "completed"
    assert server.post("responses/input_tokens", {"input": "a", "tools": functions(limits.MOST_TOOLS)}).json()


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(server):
    with server.socket() as connection:
        length = limits.MOST_BODY_BYTES + 1
        connection.sendall(b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n{" % length)
        connection.settimeout(30)
        reply = connection.makefile("rb")
        assert b" 413 " in reply.readline()


def test_so_is_one_of_unknown_length_and_a_frame(server):
    reply = server.http.post("/v1/responses", content=(b" " * 2**20 for _ in range(65)))
    assert (reply.status_code, reply.json()["error"]["message"]) == (413, "The body is larger than 64 MiB.")
    with opened(server) as connection, pytest.raises(ConnectionClosedError, match="1009"):
        connection.socket.sendall(b"\x81\xff" + (limits.MOST_BODY_BYTES + 1).to_bytes(8) + bytes(5))
        connection.recv(30)


def test_a_full_queue_is_a_429_on_every_transport_and_empties_again(server, script, monkeypatch):
    monkeypatch.setattr(server.pool, "_settings", structs.replace(server.pool._settings, max_requests=1))
    script.say("word " * 3000, when="At length.", delay=0.05)
    with server.http.stream("POST", "/v1/responses", json={"input": "At length.", "stream": True}):
        for path in ("responses", "chat/completions"):
            reply = server.http.post(f"/v1/{path}", json={"input": "a", "messages": [USER], "stream": True})
            assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
        with opened(server) as connection:
            assert Client(connection).refusal(input="a") == "rate_limit_exceeded"
    until(lambda: not server.pool.granted)
    server.refusal("responses", {"input": "~ " * 40000})
    assert server.respond(input="a")["status"] == "completed"


def test_a_reader_that_stalls_delays_nobody_and_still_gets_all(server, script, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.05)
    script.say(list(range(33, 90)) * 60, when="At length.")
    body = json.dumps({"input": "At length.", "stream": True, "top_logprobs": 20}).encode()
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(server.address)
        head = b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"
        stalled.sendall(head % len(body) + body)
        until(lambda: script.prompts)
        assert server.respond(input="a")["status"] == "completed"
        until(lambda: not server.run(busy(server)))  # so a swap would go ahead
        assert b"response.completed" in stalled.makefile("rb").read()


async def busy(server):
    return server.pool.is_busy


def test_what_nobody_reads_takes_a_few_bytes_a_token():
    job = Job(0, print)
    tracemalloc.start()
    for _ in range(10_000):
        job.receive(Progress(0, [7], 0))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 10_000 * 16
