"""What real clients send is served."""

import base64
import json

import pytest

from tests import corpus
from tests.app.test_websocket import Client, opened
from tools.syntax import Invocation

CAPTURES = {
    path.stem: capture["requests"]
    for path in sorted(corpus.SHARED.glob("clients/*.json"))
    if "requests" in (capture := json.loads(path.read_text(encoding="utf-8")))
}
CALL = '<tool_call>\n{{"name": "{}", "arguments": {{"location": "Paris"}}}}\n</tool_call>'


def with_own_ids(body, earlier, compaction):
    """Ids and blobs of the server that the client was recorded against become those that Ponder gave."""
    body = json.loads(json.dumps(body))
    if "previous_response_id" in body:
        body["previous_response_id"] = earlier[-1]["id"]
    output = [item for response in earlier for item in response["output"]]
    referred = {"rs": "reasoning", "msg": "message", "fc": "function_call"}
    results = []
    for item in body["input"] if isinstance(body.get("input"), list) else ():
        if item.get("type") == "item_reference":
            item["id"] = [own for own in output if own["type"] == referred[item["id"].split("_")[0]]][-1]["id"]
        if item.get("type") == "compaction":
            item["encrypted_content"] = compaction
        if item.get("type") == "function_call_output":
            results.append(item)
    sent = (
        {item.get("call_id") for item in body["input"] if isinstance(item, dict) and item not in results}
        if results
        else ()
    )
    for item in (item for item in results if item["call_id"] not in sent):
        item["call_id"] = [own for own in output if "call_id" in own][-1]["call_id"]
    return body


@corpus.needs_shared
@pytest.mark.parametrize("template", ["envelope", "tagged"])
@pytest.mark.parametrize("name", CAPTURES)
def test_every_captured_request_is_served(server, script, name, template):
    server.use(template)
    script.say("A summary.")
    compaction = server.post("responses/compact", {"model": "a", "input": "a", "enable_thinking": False}).json()[
        "output"
    ][0]
    earlier = []
    with opened(server) as connection:
        for request in CAPTURES[name]:
            if request.get("method") == "GET":
                assert (
                    request["transport"] == "websocket-handshake" or server.http.get(request["path"]).json()["models"]
                )
                continue
            body = request["body"]
            tools = [tool.get("function", tool) for tool in body.get("tools", []) if tool["type"] == "function"]
            call = (
                corpus.dialect(template).syntax.write([Invocation(tools[0]["name"], {"location": "Paris"})])
                if tools
                else ""
            )
            answer = (
                '{"city": "Paris", "celsius": 21}' if "format" in body.get("text", {}) else f"Let me check.\n{call}"
            )
            script.clear()
            script.say(f"<think>I should think.</think>{answer}")
            if "messages" in body:
                assert (
                    server.chat(**{k: v for k, v in body.items() if k != "stream_options"})["choices"][0][
                        "finish_reason"
                    ]
                    != "length"
                )
                continue
            body = with_own_ids(body, earlier, compaction["encrypted_content"])
            earlier.append(
                Client(connection).create(**body) if request["transport"] == "websocket" else server.respond(**body)
            )
            assert earlier[-1]["status"] == "completed"


def test_tools_that_come_as_an_item_are_offered(server, script):
    script.say(CALL.format("functions__wait"))
    namespace = {
        "type": "namespace",
        "name": "functions",
        "tools": [{"type": "function", "name": "wait", "description": "Waits."}],
    }
    extra = {"type": "additional_tools", "role": "developer", "tools": [namespace, {"type": "web_search"}]}
    first = server.respond(input=[extra, {"role": "user", "content": "Hi"}])
    assert [(item["namespace"], item["name"]) for item in first["output"]] == [("functions", "wait")]
    server.respond(input="Again.", previous_response_id=first["id"])
    assert "Waits." in script.decode(script.prompts[-1])


def file(data, **fields):
    return {
        "type": "input_file",
        "filename": "notes",
        "file_data": "data:text/plain;base64," + base64.b64encode(data).decode(),
    } | fields


def test_text_files_are_read_and_images_become_a_note(server, script):
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    history = [
        {"role": "assistant", "content": [{"type": "output_text", "text": "One."}], "phase": "commentary"},
        {"role": "assistant", "content": "Two.", "phase": "final_answer"},
        {"role": "user", "content": [file("\ufeffGrüße".encode()), file("Tschüß".encode("utf-16")), image]},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "Seen:"}, image]},
    ]
    assert server.respond(input=history)["status"] == "completed"
    prompt = script.decode(script.prompts[-1])
    assert "[File: notes]\nGrüße\n[File: notes]\nTschüß" in prompt and prompt.count("image was left out") == 2


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (file(b"%PDF-1.7 plain"), "only text files"),
        (file(b"\x89PNG\r\n\x1a\n\0"), "only text files"),
        (file(b"", file_data="not base64!"), "not base64"),
        ({"type": "input_file", "file_url": "https://example.com/a.txt"}, "not fetched"),
    ],
)
def test_other_files_are_refused_with_the_cause(server, part, cause):
    assert cause in server.refusal("responses", {"input": [{"role": "user", "content": [part]}]})["message"]
