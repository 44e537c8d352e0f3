"""Chains of links: extending one, reading one, and letting go of one."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any

from msgspec import json, structs
from sqlalchemy import Column, Connection, bindparam, delete, exists, insert, literal, or_, select

from app.store.tables import bodies, conversations, links, responses
from responses.items import BaseItem, Item, id_prefix

Head = bytes | None  # the last link of a chain

_ITEM = json.Decoder(Item)

_last = select(links, literal(0).label("depth")).where(links.c.hash == bindparam("head")).cte(recursive=True)
_chain = _last.union_all(
    select(links, _last.c.depth + 1).where(links.c.hash == _last.c.parent, _last.c.depth + 1 < bindparam("most"))
)
_READ = select(_chain.c.item_id, bodies.c.json).join(bodies, bodies.c.hash == _chain.c.body).order_by(-_chain.c.depth)
_HOLDERS = (links.c.parent, responses.c.preamble, responses.c.history, conversations.c.history)
_IS_HELD = select(or_(*(exists().where(holder == bindparam("link")) for holder in _HOLDERS)))


def extend(db: Connection, owner: str, head: Head, values: Sequence[Any], output_count: int = 0) -> Head:
    """Adds items, or other JSON, to a chain. The last `output_count` of them are a model's output."""
    rows: list[dict[str, Any]] = []
    texts = {}
    for position, value in enumerate(values):
        text = json.encode(value)
        body = _hash(owner.encode(), text)
        parent, head = head, _hash(head or b"", body)
        item_id = (value.id or f"{id_prefix(value)}_{head.hex()}") if isinstance(value, BaseItem) else None
        is_output = position >= len(values) - output_count
        rows.append({"hash": head, "parent": parent, "body": body, "item_id": item_id, "is_output": is_output})
        texts[body] = text
    known = _present(db, links.c.hash, (row["hash"] for row in rows))
    if new := [row for row in rows if row["hash"] not in known]:
        wanted = {row["body"] for row in new}
        if missing := wanted - _present(db, bodies.c.hash, wanted):
            db.execute(insert(bodies), [{"hash": body, "json": texts[body]} for body in missing])
        db.execute(insert(links).values(owner=owner), new)
    return head


def read(db: Connection, head: Head, most: int = 2**31 - 1) -> Sequence[tuple[str, bytes]]:
    """The id and the JSON of the chain's last links, oldest first."""
    return [(id, text) for id, text in db.execute(_READ, {"head": head, "most": most})] if head and most else []


def read_items(db: Connection, head: Head, *, with_ids: bool = False) -> list[Item]:
    """`with_ids` gives an id to those that came without. It would change their hash if they were stored again."""
    items = [(id, _ITEM.decode(text)) for id, text in read(db, head)]
    return [structs.replace(item, id=id) if with_ids and not item.id else item for id, item in items]


def find_items(db: Connection, owner: str, ids: Iterable[str]) -> dict[str, Item]:
    """What the model wrote wins over a client's copy of it, which may have been stripped."""
    query = (
        select(links.c.item_id, bodies.c.json).join(bodies).where(links.c.owner == owner).order_by(links.c.is_output)
    )
    rows = (row for batch in _batches(ids) for row in db.execute(query.where(links.c.item_id.in_(batch))))
    return {(item := _ITEM.decode(text)).id or id: item for id, text in rows}


def release(db: Connection, head: Head) -> None:
    """Deletes links from the end of a chain, as far back as nothing else holds them."""
    while head and not db.scalar(_IS_HELD, {"link": head}):
        gone = db.execute(delete(links).where(links.c.hash == head).returning(links.c.parent, links.c.body)).first()
        if gone is None:
            return
        db.execute(delete(bodies).where(bodies.c.hash == gone.body, ~exists().where(links.c.body == gone.body)))
        head = gone.parent


def _present(db: Connection, column: Column[bytes], hashes: Iterable[Any]) -> set[bytes]:
    return {found for batch in _batches(hashes) for found in db.scalars(select(column).where(column.in_(batch)))}


def _batches(values: Iterable[Any]) -> Iterable[list[Any]]:
    """A statement can have only so many parameters."""
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, 5000)), [])


def _hash(first: bytes, second: bytes) -> bytes:
    return blake2b(second, digest_size=16, key=first).digest()
