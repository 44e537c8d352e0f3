import json

from tests import spec
from tests.reading import message
from tests.server import frames, plain_items, until


def fetch(server, id):
    return spec.check_response(server.http.get(f"/v1/responses/{id}").json())


def ended(server, id):
    return until(lambda: (response := fetch(server, id))["status"] not in ("queued", "in_progress") and response)


def follow(server, id, **query):
    return frames(server.http.get(f"/v1/responses/{id}", params={"stream": "true"} | query).text)


def test_a_background_response_is_polled_and_then_continued(server, script):
    script.say("word " * 20, delay=0.01)
    queued = server.respond(input="Hi", background=True)
    assert (queued["status"], queued["output"], queued["background"]) == ("queued", [], True)
    assert (
        "not finished" in server.refusal("responses", {"input": "a", "previous_response_id": queued["id"]})["message"]
    )
    assert plain_items(ended(server, queued["id"])) == [message("word " * 20)]
    server.respond(input="More.", previous_response_id=queued["id"], max_output_tokens=1)
    assert "word word" in script.decode(script.prompts[-1])


def test_a_stream_is_resumed_after_any_event_while_it_runs_and_afterwards(server, script):
    script.say("<think>Hm.</think>" + "word " * 20, delay=0.01)
    with server.http.stream("POST", "/v1/responses", json={"input": "Hi", "background": True, "stream": True}) as reply:
        lines = (line for line in reply.iter_lines() if line.startswith("data: "))
        seen = [json.loads(next(lines).removeprefix("data: ")) for _ in range(6)]
    id = seen[0]["response"]["id"]
    events = seen + follow(server, id, starting_after=5)
    assert spec.check_events(events)["status"] == "completed"
    assert [event["type"] for event in events[:3]] == ["response.created", "response.queued", "response.in_progress"]
    assert follow(server, id) == events
    for after in (0, len(events) - 2, len(events) - 1):
        assert follow(server, id, starting_after=after) == events[after + 1 :]


def test_cancelling_stops_the_job_and_keeps_what_was_written(server, script):
    script.say("word " * 3000, delay=0.01)
    id = server.respond(input="Hi", background=True)["id"]
    until(lambda: script.batches)
    assert server.sdk.responses.cancel(id).status == "cancelled"
    assert len(script.wait_for_cancel()) == 1
    assert server.sdk.responses.cancel(id).status == fetch(server, id)["status"] == "cancelled"
    assert follow(server, id)[-1]["response"] == fetch(server, id)


def test_deleting_a_running_response_does_not_bring_it_back(server, script):
    script.say("word " * 3000, delay=0.01)
    id = server.respond(input="Hi", background=True)["id"]
    server.sdk.responses.delete(id)
    assert server.http.get(f"/v1/responses/{id}").status_code == 404


def test_only_a_background_response_can_be_cancelled_or_streamed_again(server, script):
    id = server.respond(input="Hi")["id"]
    assert "background" in server.refusal(f"responses/{id}/cancel", {})["message"]
    assert server.http.get(f"/v1/responses/{id}?stream=true").status_code == 400


def test_a_failure_in_the_background_can_be_fetched(server, script):
    script.fail(after="Hm")
    assert ended(server, server.respond(input="Hi", background=True)["id"])["error"]["code"] == "model_error"
