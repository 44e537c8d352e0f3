"""Holds responses and events to the spec: its schemas, and its rules of order, which no schema can express."""

import json
from functools import cache

import jsonschema

from tests.corpus import shared

SCHEMAS = json.loads(shared("spec/openresponses-openapi.json", '{"components": {"schemas": {}}}'))["components"]
EVENTS = {
    schema["properties"]["type"]["enum"][0]: name
    for name, schema in SCHEMAS["schemas"].items()
    if name.endswith("StreamingEvent")
}
# Outside the spec, and sent only when a client's own tools or the model's YAML ask for them.
ASKED_FOR = ("response.custom_tool_call_input.", "response.reasoning_text.")
TERMINAL = {"response.completed", "response.incomplete", "response.failed"}


@cache
def _validator(name):
    return jsonschema.Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": SCHEMAS})


def validate(value, name):
    if SCHEMAS["schemas"]:
        _validator(name).validate(value)


def check_response(response):
    within_spec = response | {
        "tools": [tool for tool in response["tools"] if tool["type"] == "function"],
        "output": [item for item in response["output"] if item["type"] != "custom_tool_call"],
    }
    if "custom" in json.dumps(response["tool_choice"]):
        within_spec["tool_choice"] = "auto"
    validate(within_spec, "ResponseResource")
    statuses = [item["status"] for item in response["output"]]
    assert set(statuses[:-1]) <= {"completed"}
    assert "in_progress" not in statuses
    assert response["status"] != "completed" or "incomplete" not in statuses
    assert (response["status"] == "incomplete") == (response["incomplete_details"] is not None)
    assert (response["status"] == "failed") == (response["error"] is not None)
    ids = [item[key] for item in response["output"] for key in ("id", "call_id") if key in item]
    assert all(ids) and len(set(ids)) == len(ids)
    if usage := response["usage"]:
        assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]
        assert usage["input_tokens_details"]["cached_tokens"] <= usage["input_tokens"]
        assert usage["output_tokens_details"]["reasoning_tokens"] <= usage["output_tokens"]
    return response


def check_events(events):
    """Returns the final response, having seen that the events add up to it."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[0]["type"] == "response.created"
    assert [event["type"] in TERMINAL for event in events] == [False] * (len(events) - 1) + [True]
    response = events[-1]["response"]
    assert events[-1]["type"] == f"response.{response['status']}"
    assert (events[-2]["type"] == "error") == (response["status"] == "failed")
    for event in events:
        if "response" in event:
            assert check_response(event["response"])["id"] == response["id"]
        elif SCHEMAS["schemas"] and not event["type"].startswith(ASKED_FOR):
            is_custom = event.get("item", {}).get("type") == "custom_tool_call"
            validate(event | {"item": None} if is_custom else event, EVENTS[event["type"]])

    in_items = [event for event in events if "output_index" in event]
    assert [event["output_index"] for event in in_items] == sorted(event["output_index"] for event in in_items)
    assert {event["output_index"] for event in in_items} == set(range(len(response["output"])))
    for index, item in enumerate(response["output"]):
        _check_item(item, [event for event in in_items if event["output_index"] == index])
    return response


def _check_item(item, events):
    added, *inside, done = events
    assert (added["type"], done["type"]) == ("response.output_item.added", "response.output_item.done")
    assert done["item"] == item
    assert added["item"]["status"] == "in_progress"
    assert all(added["item"].get(key) == item.get(key) for key in ("id", "type", "name", "call_id", "phase"))
    assert {event["item_id"] for event in inside} <= {item["id"]}
    if item["type"] == "compaction":
        assert not inside
        return
    if "content" in item:
        part_added, *inside, part_done = inside
        assert part_added["type"].endswith("part.added") and part_added["part"]["text"] == ""
        assert part_done["type"] == part_added["type"].replace("added", "done")
        assert part_done["part"] in item["content"] + item.get("summary", [])
        key, whole = "text", item["content"][0]["text"]
    else:
        key = "arguments" if "arguments" in item else "input"
        whole = item[key]
    *deltas, text_done = inside
    assert text_done["type"].endswith(".done") and text_done[key] == whole
    assert all(d["type"] == text_done["type"].replace(".done", ".delta") and d["delta"] for d in deltas)
    assert "".join(delta["delta"] for delta in deltas) == whole
