import json

import pytest
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

from app.http import websocket
from tests import spec
from tests.reading import message, thought
from tests.server import plain_items

TOOL = {"type": "function", "name": "f"}
CALL = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


class Client:
    def __init__(self, connection):
        self.connection = connection

    def send(self, type="response.create", **fields):
        self.connection.send(json.dumps({"type": type, **fields}))

    def receive(self):
        return json.loads(self.connection.recv(timeout=30))

    def until(self, *types):
        events = [self.receive()]
        while events[-1]["type"] not in types:
            events.append(self.receive())
        return events

    def rest(self, seen=()):
        """The response that these events began, and the events of steering that came in between."""
        events = [*seen, *self.until(*spec.TERMINAL)]
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        own = [event for event in events if ".steer." not in event["type"]]
        response = spec.check_events([event | {"sequence_number": i} for i, event in enumerate(own)])
        return response, [event for event in events if ".steer." in event["type"]]

    def create(self, **fields):
        self.send(**{"store": False} | fields)
        return self.rest()[0]

    def refusal(self, **fields):
        self.send(**{"store": False} | fields)
        spec.validate(event := self.receive(), "WebSocketErrorEvent")
        return event["error"]["code"]


def opened(server, **options):
    return connect(f"{server.url.replace('http', 'ws')}/v1/responses", proxy=None, **options)


@pytest.fixture
def client(server, script):
    script.say("<think>Hm.</think>Noted.")
    with opened(server) as connection:
        yield Client(connection)


def test_responses_follow_one_another_and_chain_without_the_store(server, script, client):
    first = client.create(input="The word is ember.", stream=True)
    assert plain_items(first) == [thought("Hm."), message("Noted.")]
    client.create(input="Unrelated.")
    client.create(input="Which word?", previous_response_id=first["id"])
    assert "ember" in script.decode(script.prompts[-1]) and "Unrelated" not in script.decode(script.prompts[-1])
    assert server.http.get(f"/v1/responses/{first['id']}").status_code == 404


def test_requests_sent_together_are_answered_in_turn(client):
    for name in "ab":
        client.send(input="Hi", metadata={"name": name})
    assert [client.rest()[0]["metadata"]["name"] for _ in "ab"] == ["a", "b"]


def test_another_connection_has_the_stored_chains_but_not_the_unstored(server, client):
    stored, unstored = client.create(input="Hi", store=True)["id"], client.create(input="Hi")["id"]
    with opened(server) as connection:
        other = Client(connection)
        for id in (unstored, "resp_nope"):
            assert other.refusal(input="Hi", previous_response_id=id) == "previous_response_not_found"
        assert other.create(input="Hi", previous_response_id=stored)["status"] == "completed"


def test_a_failed_continuation_evicts_its_parent(script, client):
    parent = client.create(input="Hi")["id"]
    orphan = {"type": "function_call_output", "call_id": "call_nope", "output": "a"}
    assert client.refusal(input=[orphan], previous_response_id=parent) == "invalid_value"
    assert client.refusal(input="Hi", previous_response_id=parent) == "previous_response_not_found"
    parent = client.create(input="Hi")["id"]
    script.fail(when="Break.")
    assert client.create(input="Break.", previous_response_id=parent)["status"] == "failed"
    assert client.refusal(input="Hi", previous_response_id=parent) == "previous_response_not_found"


def test_a_bad_frame_is_refused_and_the_socket_stays_usable(client):
    client.connection.send("{")
    assert client.receive()["error"]["code"] == "invalid_json"
    assert client.refusal(type="response.dance") == client.refusal(input=7) == "invalid_value"
    assert client.refusal(input="Hi", background=True, store=True) == "invalid_value"
    assert client.create(input="Hi")["status"] == "completed"


def test_a_warm_up_writes_nothing_and_fills_the_cache(server, script, client):
    server.use("named")
    script.say("[SAY]Noted.[/SAY]")
    rules = {"role": "developer", "content": "Rules that only this test has. " * 40}
    warm = client.create(input=[rules], generate=False)
    assert (warm["status"], warm["output"], warm["usage"]["output_tokens"]) == ("completed", [], 0)
    usage = client.create(input="Hi", previous_response_id=warm["id"])["usage"]
    assert usage["input_tokens"] - usage["input_tokens_details"]["cached_tokens"] < 12 < usage["input_tokens"] - 400


def test_compacted_output_starts_a_new_chain(server, script, client):
    script.say("They like slate.", when="Write a summary")
    output = server.post("responses/compact", {"model": "a", "input": "I like slate."}).json()["output"]
    assert client.create(input=[*output, {"role": "user", "content": "Go on."}])["status"] == "completed"
    assert "They like slate." in script.decode(script.prompts[-1])


def test_closing_the_socket_cancels_the_job(script, client):
    script.say("word " * 3000, delay=0.01)
    client.send(input="Hi")
    client.until("response.output_text.delta")
    client.connection.close()
    assert len(script.wait_for_cancel()) == 1


def test_a_connection_has_an_age_limit(server, monkeypatch):
    monkeypatch.setattr(websocket, "LIFETIME_SECONDS", 0.01)
    with opened(server) as connection:
        assert Client(connection).receive()["error"]["code"] == "websocket_connection_limit_reached"
        with pytest.raises(ConnectionClosedOK):
            connection.recv(timeout=30)


def steer(client, script, raw, **fields):
    script.say(raw, delay=0.02)
    script.say("Heeded.", when="Change course.")
    client.send(input="Begin.", store=False, **fields)
    seen = client.until("response.output_item.added")
    client.send("response.steer", previous_response_id=seen[0]["response"]["id"], input="Change course.")
    response, [accepted] = client.rest(seen)
    assert (accepted["type"], accepted["steer"]["previous_response_id"]) == ("response.steer.accepted", response["id"])
    return response, accepted["steer"]["id"]


def test_steering_ends_the_response_after_its_item_and_a_successor_takes_it_up(script, client):
    response, _ = steer(client, script, "<think>" + "hm " * 8 + "</think>Never said.", temperature=0.25)
    assert (response["incomplete_details"], plain_items(response)) == (
        {"reason": "steered"},
        [thought("hm " * 7 + "hm")],
    )
    assert response["output"][0]["status"] == "completed"
    successor, _ = client.rest()
    assert (successor["previous_response_id"], successor["temperature"]) == (response["id"], 0.25)
    assert plain_items(successor) == [message("Heeded.")]


def test_steering_during_the_last_item_lets_it_complete(script, client):
    response, _ = steer(client, script, "word " * 8)
    assert response["status"] == "completed"
    assert plain_items(client.rest()[0]) == [message("Heeded.")]
    assert script.decode(script.prompts[-1]).count("Change course.") == 1


def test_steering_waits_for_the_results_that_are_owed(script, client):
    response, id = steer(client, script, f"{'word ' * 8}{CALL}", tools=[TOOL])
    pending, call_id = client.receive(), response["output"][-1]["call_id"]
    assert (response["status"], pending["type"], pending["steer"]["id"]) == ("completed", "response.steer.pending", id)
    assert pending["required_input"] == [{"type": "function_call_output", "call_id": call_id, "name": "f"}]
    result = pending["required_input"][0] | {"output": "The result."}
    assert plain_items(client.create(input=[result], previous_response_id=response["id"])) == [message("Heeded.")]
    prompt = script.decode(script.prompts[-1])
    assert prompt.index("The result.") < prompt.index("Change course.")


def test_steering_that_cannot_be_taken_up_is_given_back(script, client):
    _, id = steer(client, script, f"{'word ' * 8}{CALL}", tools=[TOOL])
    parent = client.receive()["steer"]["previous_response_id"]
    client.send(input="~" * 40_000, previous_response_id=parent)
    failed, error = client.receive(), client.receive()
    assert failed["steer"] == {"id": id, "previous_response_id": parent, "input": "Change course."}
    assert (failed["error"]["code"], error["error"]["code"]) == ("successor_creation_failed", "context_length_exceeded")


def test_steering_is_refused_with_the_right_code(server, script, client):
    def code(id, input):
        client.send("response.steer", previous_response_id=id, input=input)
        failed = client.until("response.steer.failed")[-1]
        assert failed["steer"].get("input") == input
        return failed["error"]["code"]

    assert code("resp_nope", "a") == "response_not_found"
    assert code(client.create(input="Hi")["id"], "a") == "response_already_completed"
    script.say("word " * 3000, delay=0.01)
    client.send(input="Hi", conversation=server.sdk.conversations.create().id)
    running = client.receive()["response"]["id"]
    for input in (
        None,
        [],
        7,
        [{"role": "assistant", "content": "a"}],
        [{"type": "function_call_output", "call_id": "a"}],
    ):
        assert code(running, input) == "invalid_input"
    assert code(running, "a") == "steering_not_supported"
