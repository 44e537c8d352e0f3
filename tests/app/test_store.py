"""Stored responses, chains, references and conversations."""

import random
import sqlite3
import stat
import sys
import time
from itertools import pairwise

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, text

from app.store import tables
from app.store.home import Home
from app.store.store import Store
from config.errors import ConfigError
from tests import spec
from tests.reading import message
from tests.server import plain_items

TOOL = {"type": "function", "name": "f", "description": "Does. " * 200}
CALL = '<think>Why not.</think><tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


def user(content):
    return {"role": "user", "content": content}


def sql(server, query):
    with server.store.backend.reading.connect() as db:
        return db.execute(text(query)).all()


def rows(server):
    return {name: sql(server, f"select count(*) from {name}")[0][0] for name in tables.metadata.tables}


def last_prompt(script):
    return script.decode(script.prompts[-1])


def get(server, path, status=200, **query):
    reply = server.http.get(f"/v1/{path}", params=query)
    assert reply.status_code == status, reply.text
    return reply.json()


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_is_fetched_as_it_was_sent(server, script, stream):
    script.say(CALL)
    format = {"type": "json_schema", "name": "a", "schema": {"type": "object"}}
    body = {"tools": [TOOL], "instructions": "Be brief.", "metadata": {"a": "b"}, "text": {"format": format}}
    response = server.respond(stream, input="Hi", **body)
    assert get(server, f"responses/{response['id']}") == response


def test_a_chain_is_the_earlier_input_then_its_output_then_the_new_input(server, script):
    script.say(CALL)
    first = server.respond(input="Hi", tools=[TOOL], instructions="Not carried over.")
    result = {"type": "function_call_output", "call_id": first["output"][1]["call_id"], "output": "Done."}
    second = server.respond(input=[result], tools=[TOOL], previous_response_id=first["id"])
    server.respond(input=[user("Hi"), *first["output"], result], tools=[TOOL])
    assert script.prompts[-1] == script.prompts[-2]
    assert second["previous_response_id"] == first["id"]


def test_a_reference_stands_for_the_item_that_the_model_wrote(server, script):
    script.say("Why not.\n</think>\n\nSure.")
    server.use("tagged")
    output = server.respond(input="Hi")["output"]
    stripped = {"type": "reasoning", "id": output[0]["id"], "summary": []}
    server.respond(input=[user("Hi"), stripped, user("Well?")])
    references = [{"type": "item_reference", "id": output[0]["id"]}, {"id": output[1]["id"]}]
    server.respond(input=[user("Hi"), *references, user("Well?")])
    assert "<think>\nWhy not.\n</think>\n\nSure." in last_prompt(script)


def test_an_unknown_id_is_an_error_and_never_a_fresh_conversation(server, script):
    error = server.refusal("responses", {"input": "Hi", "previous_response_id": "resp_nope"})
    assert (error["code"], error["param"]) == ("previous_response_not_found", "previous_response_id")
    assert server.refusal("responses", {"input": "Hi", "previous_response_id": ""})["code"] == error["code"]
    assert server.refusal("responses", {"input": [{"id": "msg_nope"}]}, 404)["code"] == "item_not_found"
    assert (
        server.refusal("responses", {"input": "Hi", "conversation": "conv_nope"}, 404)["code"]
        == "conversation_not_found"
    )
    for path in ("responses/resp_nope", "responses/resp_nope/input_items", "conversations/conv_nope/items"):
        assert "_nope" in get(server, path, 404)["error"]["message"]
    assert server.http.delete("/v1/responses/resp_nope").status_code == 404
    assert script.prompts == []


def test_what_is_not_to_be_stored_writes_nothing(server, script):
    before = rows(server)
    response = server.respond(input="Hi", store=False)
    server.chat(messages=[user("Hi")])
    assert rows(server) == before
    get(server, f"responses/{response['id']}", 404)


def test_stripped_reasoning_is_kept_nowhere(server, script):
    server.use("envelope", reasoning={"strip_reasoning_only": True})
    script.say(CALL.replace("Why not.", "A stripped secret."))
    [made] = server.respond(input="Hi", tools=[TOOL])["output"]
    server.respond(
        input=[user("Hi"), made, {"type": "function_call_output", "call_id": made["call_id"], "output": "a"}],
        tools=[TOOL],
    )
    assert "secret" not in last_prompt(script)
    assert not [body for (body,) in sql(server, "select json from bodies") if b"stripped secret" in body]


def test_a_history_that_is_resent_costs_the_same_on_every_turn(server, script):
    def size():
        return sql(server, "select (select sum(length(json)) from bodies), (select count(*) from links)")[0]

    script.say("Noted.")
    history, sizes = [], []
    for turn in range(10, 22):
        history.append(user(f"Turn {turn}. " + "~" * 500))
        history += [{"role": "assistant", "content": "Noted."}] * bool(server.respond(input=history, tools=[TOOL]))
        sizes.append(size())
    growth = {(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(sizes[1:])}
    assert len(growth) == 1
    assert growth.pop() < (1000, 4)


def chain(server, *questions):
    ids = [None]
    for question in questions:
        ids.append(server.respond(input=question, previous_response_id=ids[-1], instructions=questions[0])["id"])
    return ids[1:]


def test_deleting_an_ancestor_leaves_the_chain_whole_and_deleting_all_leaves_nothing(server, script):
    server.respond(input="Holds the empty list of tools.")
    before = rows(server)
    script.say("Noted.")
    first, second, third = chain(server, "alpha-1", "beta-2", "gamma-3")
    for id in (first, third):
        assert server.http.delete(f"/v1/responses/{id}").json() == {
            "id": id,
            "object": "response.deleted",
            "deleted": True,
        }
        get(server, f"responses/{id}", 404)
    assert not [body for (body,) in sql(server, "select json from bodies") if b"gamma-3" in body]
    last = server.respond(input="delta-4", previous_response_id=second)["id"]
    assert [word in last_prompt(script) for word in ("alpha-1", "beta-2", "gamma-3")] == [True, True, False]
    for id in (second, last):
        server.sdk.responses.delete(id)
    assert rows(server)["responses"] == before["responses"]
    assert not [body for (body,) in sql(server, "select json from bodies") if b"alpha-1" in body]


def test_what_is_past_retention_is_gone_but_shortens_no_chain(server, script):
    old, lonely = chain(server, "ancient-1")[0], chain(server, "forgotten-2")[0]
    new = server.respond(input="recent-3", previous_response_id=old)["id"]
    with server.store.backend.reading.begin() as db:
        db.execute(
            text(f"update responses set created_at = {int(time.time()) - 31 * 86400} where id in ('{old}', '{lonely}')")
        )
    get(server, f"responses/{old}", 404)
    server.run(server.store.expire())
    assert not [body for (body,) in sql(server, "select json from bodies") if b"forgotten-2" in body]
    server.respond(input="again", previous_response_id=new)
    assert "ancient-1" in last_prompt(script)


def test_input_items_come_in_pages(server, script):
    script.say("Noted.")
    first = server.respond(input=[user(f"m{i}") for i in range(4)])["id"]
    id = server.respond(input="m5", previous_response_id=first)["id"]
    texts = ["m0", "m1", "m2", "m3", "Noted.", "m5"]
    assert [item.content[0].text for item in server.sdk.responses.input_items.list(id, limit=2, order="asc")] == texts
    page = get(server, f"responses/{id}/input_items", limit=5)
    assert ([item["content"][0]["text"] for item in page["data"]], page["has_more"]) == (texts[:0:-1], True)
    for item in page["data"]:
        spec.validate(item, "ItemField")
    server.respond(input=[{"id": page["last_id"]}])
    assert "m1" in last_prompt(script)
    for query in ({"limit": 0}, {"order": "up"}, {"after": "msg_nope"}):
        assert get(server, f"responses/{id}/input_items", 400, **query)["error"]["param"] in query


@pytest.fixture
def full_disk(server):
    def refuse(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO responses"):
            cursor.execute("INSERT INTO no_such_table VALUES (1)")

    event.listen(server.store.backend.writing, "before_cursor_execute", refuse)
    yield
    event.remove(server.store.backend.writing, "before_cursor_execute", refuse)


def test_a_failed_write_fails_the_response_and_leaves_nothing_behind(server, script, full_disk):
    before = rows(server)
    script.say("Lost?")
    response = server.respond(True, input="Hi")
    assert (response["status"], response["error"]["code"]) == ("failed", "store_error")
    assert plain_items(response) == [message("Lost?")]
    assert server.refusal("responses", {"input": "Hi"}, 500)["code"] == "store_error"
    assert rows(server) == before


def test_a_conversation_gathers_its_responses(server, script):
    script.say("Noted.")
    conversations = server.sdk.conversations
    id = conversations.create(items=[user("seed-1")], metadata={"a": "b"}).id
    assert server.respond(input="first-2", conversation=id)["conversation"] == {"id": id}
    [added] = conversations.items.create(id, items=[user("aside-3")]).data
    server.respond(True, input="second-4", conversation={"id": id})
    assert all(word in last_prompt(script) for word in ("seed-1", "first-2", "Noted.", "aside-3", "second-4"))
    assert conversations.items.retrieve(added.id, conversation_id=id).content[0].text == "aside-3"

    before = [item.id for item in conversations.items.list(id, order="asc", limit=4)]
    conversations.items.delete(added.id, conversation_id=id)
    assert [item.id for item in conversations.items.list(id, order="asc")] == [i for i in before if i != added.id]
    assert (len(before), conversations.retrieve(id).metadata) == (6, {"a": "b"})
    assert conversations.update(id, metadata={"c": "d"}).metadata == {"c": "d"}
    assert conversations.delete(id).deleted
    get(server, f"conversations/{id}", 404)


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"conversation": "a", "previous_response_id": "b"}, "conversation"),
        ({"conversation": "a", "store": False}, "store"),
        ({"background": True, "store": False}, "store"),
        ({"context_management": [{"type": "compaction"}]}, "context_management"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(server, body, param):
    assert server.refusal("responses", {"input": "Hi"} | body)["param"] == param


@pytest.mark.parametrize("id", ["a\0b", random.Random(0).randbytes(5000).hex()], ids=["nul", "long"])
def test_any_id_that_a_client_makes_up_is_kept_and_found(server, script, id):
    stored = server.respond(input=[{"id": id, **user("An odd one.")}])["id"]
    assert get(server, f"responses/{stored}/input_items")["first_id"] == id
    server.respond(input=[{"id": id}])
    assert "An odd one." in last_prompt(script)
    assert server.refusal("responses", {"input": "a", "previous_response_id": id})["param"] == "previous_response_id"
    server.refusal("responses", {"input": "a", "conversation": id}, 404)


def test_the_migrations_build_the_schema_that_the_code_uses(server):
    with server.store.backend.reading.connect() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_only_the_owner_can_read_the_data(tmp_path):
    store = Store(Home(tmp_path / "new"), 30)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [tmp_path / "new", *(tmp_path / "new").iterdir()]}
    assert {name: modes[name] for name in ("new", "secret", "ponder.db", "ponder.db-wal")} == {
        "new": 0o700,
        "secret": 0o600,
        "ponder.db": 0o600,
        "ponder.db-wal": 0o600,
    }
    store.close()


def test_a_database_that_cannot_be_used_is_named(tmp_path):
    home = Home(tmp_path)
    Store(home, 30).close()
    with sqlite3.connect(home.database) as db:
        db.execute("update alembic_version set version_num = '9999'")
    db.close()
    with pytest.raises(ConfigError, match="newer Ponder"):
        Store(home, 30)
    home = Home(tmp_path / "other")
    home.database.write_text("not a database " * 100)
    with pytest.raises(ConfigError, match=r"ponder\.db cannot be opened"):
        Store(home, 30)
