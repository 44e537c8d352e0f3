"""Stored responses. Each function is one transaction."""

import zlib
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, json, structs
from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select

from app.store import chains, conversations, journal
from app.store.tables import responses
from responses.errors import NotFound
from responses.items import Item, OutputItem
from responses.response import Response
from responses.tools import Tool


class Key(Struct, frozen=True):
    """Names a response. One that is another's, or older than `since`, does not exist."""

    id: str
    owner: str
    since: int


class Stored(Struct, frozen=True):
    response: Response
    runner: str | None
    events: bytes  # one JSON object to a line


def save(
    db: Connection,
    owner: str,
    response: Response,
    earlier: Sequence[Item],
    given: Sequence[Item],
    *,
    runner: str | None = None,
    events: bytes = b"",
) -> None:
    """`earlier` is the chain or the conversation that the request continued, and `given` its own input."""
    # A background response was saved when it was queued, with a history that this one holds too.
    queued = delete(responses).where(responses.c.id == response.id)
    if response.background and not runner and not db.execute(queued).rowcount:
        return  # it has been deleted meanwhile
    count = len(response.output)
    row = {
        "id": response.id,
        "owner": owner,
        "created_at": response.created_at,
        "json": json.encode(structs.replace(response, output=[], tools=[], instructions=None, trace=UNSET)),
        "preamble": chains.extend(db, owner, None, [response.tools, response.instructions]),
        "history": chains.extend(db, owner, None, [*earlier, *given, *response.output], count),
        "output_count": count,
        "runner": runner,
        "events": zlib.compress(events, 1) if events else None,
    }
    db.execute(insert(responses), row)
    if response.conversation and response.status in ("completed", "incomplete"):
        conversations.append(db, owner, response.conversation.id, [*given, *response.output])


def load(db: Connection, key: Key) -> Stored:
    row = _row(db, key)
    (_, tools), (_, instructions) = chains.read(db, row.preamble)
    response = structs.replace(
        json.decode(row.json, type=Response),
        tools=json.decode(tools, type=list[Tool]),
        instructions=json.decode(instructions),
        output=[json.decode(text, type=OutputItem) for _, text in chains.read(db, row.history, row.output_count)],
    )
    if row.runner and journal.length(db, row.id):
        response = structs.replace(response, status="in_progress")
    return Stored(response, row.runner, zlib.decompress(row.events) if row.events else b"")


def runner_of(db: Connection, key: Key) -> str | None:
    runner: str | None = _row(db, key).runner
    return runner


def history(db: Connection, key: Key) -> tuple[list[Item], str | None]:
    """All of the response's input and output, and the process that is still adding to it."""
    row = _row(db, key)
    return chains.read_items(db, row.history), row.runner


def input_items(db: Connection, key: Key) -> list[Item]:
    row = _row(db, key)
    return chains.read_items(db, row.history, with_ids=True)[: -row.output_count or None]


def remove(db: Connection, key: Key) -> None:
    _remove(db, responses.c.id == _row(db, key).id)


def expire(db: Connection, before: int) -> int:
    """Removes some of the responses from before that time, few enough not to hold up other writes."""
    oldest = select(responses.c.id).where(responses.c.created_at < before).limit(50)
    return _remove(db, responses.c.id.in_(oldest))


def _remove(db: Connection, which: ColumnElement[bool]) -> int:
    gone = db.execute(delete(responses).where(which).returning(responses.c.preamble, responses.c.history)).all()
    for head in {head for row in gone for head in row}:
        chains.release(db, head)
    return len(gone)


def _row(db: Connection, key: Key) -> Row[Any]:
    row = db.execute(select(responses).where(responses.c.id == key.id)).first()
    if row is None or row.owner != key.owner or row.created_at < key.since:
        raise NotFound(f"There is no stored response with the id {key.id[:100]!r}.")
    return row
