"""The routes under /v1/conversations."""

import time
from typing import Any

from litestar import delete, get, post
from litestar.params import FromPath
from msgspec import Struct

from app.http.context import admit
from app.http.transport import Connection, Reply, json_reply, query_of
from app.store import conversations
from responses import limits, wire
from responses.conversation import Conversation, Deleted, Page, Paging, listed
from responses.items import Item, ItemReference, new_id
from responses.request import typed_item


class ConversationBody(Struct):
    items: list[Item | ItemReference] = []
    metadata: dict[str, Any] = {}


async def _body(request: Connection) -> ConversationBody:
    body = wire.without_nulls(wire.decode(await request.body() or b"{}"))
    limits.check_count(body.get("items"), limits.MOST_ITEMS, "items")
    wire.mend_each(body, "items", typed_item)
    return wire.convert(body, ConversationBody)


@post("/v1/conversations", takes=ConversationBody, gives=Conversation)
async def create(request: Connection) -> Reply:
    """Start a conversation."""
    context, body = admit(request), await _body(request)
    conversation = Conversation(new_id("conv"), int(time.time()), body.metadata)
    items = await context.service.resolve(body.items, context.owner)
    await context.service.store.write(conversations.create, context.owner, conversation, items)
    return json_reply(conversation)


@get("/v1/conversations/{id:str}", gives=Conversation)
async def retrieve(request: Connection, id: FromPath[str]) -> Reply:
    """A conversation, without its items."""
    context = admit(request)
    return json_reply(await context.service.store.read(conversations.load, context.owner, id))


@post("/v1/conversations/{id:str}", takes=ConversationBody, gives=Conversation)
async def update(request: Connection, id: FromPath[str]) -> Reply:
    """Replace a conversation's metadata."""
    context, body = admit(request), await _body(request)
    return json_reply(await context.service.store.write(conversations.describe, context.owner, id, body.metadata))


@delete("/v1/conversations/{id:str}", status_code=200, gives=Deleted)
async def remove(request: Connection, id: FromPath[str]) -> Reply:
    """Delete a conversation."""
    context = admit(request)
    await context.service.store.write(conversations.remove, context.owner, id)
    return json_reply(Deleted(id, "conversation.deleted"))


@get("/v1/conversations/{id:str}/items", query=Paging, gives=Page)
async def list_items(request: Connection, id: FromPath[str]) -> Reply:
    """A conversation's items."""
    context, paging = admit(request), query_of(request, Paging)
    return json_reply(paging.page(await context.service.store.read(conversations.items, context.owner, id)))


@post("/v1/conversations/{id:str}/items", takes=ConversationBody, gives=Page)
async def add_items(request: Connection, id: FromPath[str]) -> Reply:
    """Add items to a conversation."""
    context, body = admit(request), await _body(request)
    items = await context.service.resolve(body.items, context.owner)
    added = await context.service.store.write(conversations.append, context.owner, id, items)
    return json_reply(Paging(limit=len(added), order="asc").page(added))


@get("/v1/conversations/{id:str}/items/{item_id:str}", gives=Item)
async def retrieve_item(request: Connection, id: FromPath[str], item_id: FromPath[str]) -> Reply:
    """One item of a conversation."""
    context = admit(request)
    return json_reply(listed(await context.service.store.read(conversations.item, context.owner, id, item_id)))


@delete("/v1/conversations/{id:str}/items/{item_id:str}", status_code=200, gives=Conversation)
async def remove_item(request: Connection, id: FromPath[str], item_id: FromPath[str]) -> Reply:
    """Remove an item from a conversation."""
    context = admit(request)
    return json_reply(await context.service.store.write(conversations.remove_item, context.owner, id, item_id))


ROUTES = [create, retrieve, update, remove, list_items, add_items, retrieve_item, remove_item]
