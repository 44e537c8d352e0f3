"""Stored conversations. Each function is one transaction."""

from collections.abc import Sequence
from typing import Any

from msgspec import json, structs
from sqlalchemy import Connection, Row, delete, insert, select, update

from app.store import chains
from app.store.tables import conversations
from responses.conversation import Conversation
from responses.errors import NotFound
from responses.items import Item, id_prefix, new_id


def create(db: Connection, owner: str, conversation: Conversation, items: Sequence[Item]) -> None:
    db.execute(insert(conversations), {"id": conversation.id, "owner": owner, "json": json.encode(conversation)})
    append(db, owner, conversation.id, items)


def load(db: Connection, owner: str, id: str) -> Conversation:
    return json.decode(_row(db, owner, id).json, type=Conversation)


def describe(db: Connection, owner: str, id: str, metadata: dict[str, Any]) -> Conversation:
    conversation = structs.replace(load(db, owner, id), metadata=metadata)
    db.execute(update(conversations).where(conversations.c.id == id), {"json": json.encode(conversation)})
    return conversation


def remove(db: Connection, owner: str, id: str) -> None:
    head = _row(db, owner, id).history
    db.execute(delete(conversations).where(conversations.c.id == id))
    chains.release(db, head)


def items(db: Connection, owner: str, id: str) -> list[Item]:
    return chains.read_items(db, _row(db, owner, id).history)


def append(db: Connection, owner: str, id: str, new: Sequence[Item]) -> list[Item]:
    """Each gets an id of its own, which it keeps when an item before it is removed."""
    named = [item if item.id else structs.replace(item, id=new_id(id_prefix(item))) for item in new]
    _point(db, id, chains.extend(db, owner, _row(db, owner, id).history, named))
    return named


def item(db: Connection, owner: str, id: str, item_id: str) -> Item:
    return _find(items(db, owner, id), item_id)


def remove_item(db: Connection, owner: str, id: str, item_id: str) -> Conversation:
    head = _row(db, owner, id).history
    unwanted = _find(before := chains.read_items(db, head), item_id)
    _point(db, id, chains.extend(db, owner, None, [each for each in before if each != unwanted]))
    chains.release(db, head)
    return load(db, owner, id)


def _find(items: Sequence[Item], id: str) -> Item:
    if found := next((item for item in items if item.id == id), None):
        return found
    raise NotFound(f"The conversation has no item with the id {id[:100]!r}.")


def _point(db: Connection, id: str, head: chains.Head) -> None:
    db.execute(update(conversations).where(conversations.c.id == id), {"history": head})


def _row(db: Connection, owner: str, id: str) -> Row[Any]:
    if row := db.execute(select(conversations).where(conversations.c.id == id, conversations.c.owner == owner)).first():
        return row
    raise NotFound(f"There is no conversation with the id {id[:100]!r}.", code="conversation_not_found")
