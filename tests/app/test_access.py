import pytest
from websockets.exceptions import InvalidStatus

from app.http.access import Access
from tests.app.test_websocket import Client, opened
from tests.scripted import WORKER
from tests.server import Server

PUBLIC = ("/health", "/", "/static/{name:str}", "/docs", "/openapi.json")
CALL = '<think>A private thought.</think><tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "rebound.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": "["}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_without_a_key_no_web_page_can_use_the_server(server, script, headers, status):
    assert server.http.post("/v1/responses", json={"input": "Hi"}, headers=headers).status_code == status


def test_nor_can_one_use_its_websocket(server):
    with pytest.raises(InvalidStatus, match="403"), opened(server, origin="https://page.example"):
        pass


@pytest.fixture(scope="module")
def keyed(scripted_folder, tmp_path_factory):
    server = Server(
        scripted_folder, tmp_path_factory.mktemp("home"), WORKER, Access(["ada", "bob"], ["https://ui.example"])
    )
    yield server
    server.close()


def test_every_route_but_health_and_the_pages_needs_a_key(keyed):
    keyed.http.headers["authorization"] = "Bearer wrong"
    routes = [route for route in keyed.application.routes if route.scope_type == "http"]
    for route in routes:
        for method in route.methods - {"OPTIONS"}:
            status = keyed.http.request(method, route.path_format, json={}).status_code
            assert (status == 401) != (route.path in PUBLIC), route.path
    with pytest.raises(InvalidStatus), opened(keyed):
        pass
    with opened(keyed, additional_headers={"x-api-key": "ada"}) as connection:
        assert Client(connection).create(input="Hi")["status"] == "completed"


def test_a_listed_origin_passes_the_preflight(keyed):
    for origin, allowed in (("https://ui.example", "https://ui.example"), ("https://page.example", None)):
        reply = keyed.http.options("/v1/responses", headers={"origin": origin, "access-control-request-method": "POST"})
        assert reply.headers.get("access-control-allow-origin") == allowed


def test_one_key_reaches_nothing_of_anothers(keyed, script):
    script.say(CALL)
    script.say("A summary.", when="Write a summary")
    question = {"role": "user", "content": "A private question. " * 60}
    keyed.http.headers["authorization"] = "Bearer ada"
    response = keyed.respond(input=[question], tools=[{"name": "f"}])
    reasoning, call = response["output"]
    running = keyed.respond(input="Hi", background=True)["id"]
    conversation = keyed.post("conversations", {}).json()["id"]
    compaction = keyed.post("responses/compact", {"model": "a", "input": "a"}).json()["output"]

    keyed.http.headers["authorization"] = "Bearer bob"
    for method, path in [
        *(("GET", f"responses/{response['id']}{rest}") for rest in ("", "/input_items")),
        *(("GET", f"conversations/{conversation}{rest}") for rest in ("", "/items")),
        ("GET", f"responses/{running}?stream=true"),
        ("POST", f"responses/{running}/cancel"),
        ("POST", f"conversations/{conversation}/items"),
        ("DELETE", f"responses/{response['id']}"),
        ("DELETE", f"conversations/{conversation}"),
    ]:
        assert keyed.http.request(method, f"/v1/{path}").status_code == 404, path
    keyed.refusal("responses", {"input": "a", "previous_response_id": response["id"]})
    keyed.refusal("responses", {"input": "a", "conversation": conversation}, 404)
    keyed.refusal("responses", {"input": [{"id": reasoning["id"]}]}, 404)
    keyed.refusal("responses", {"input": compaction})
    sealed = {"type": "reasoning", "encrypted_content": reasoning["encrypted_content"]}
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "a"}
    usage = keyed.respond(input=[question, sealed, call, result], tools=[{"name": "f"}])["usage"]
    assert "private thought" not in script.decode(script.prompts[-1])
    assert usage["input_tokens_details"]["cached_tokens"] == 0
