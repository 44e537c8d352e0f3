"""Conversations, and pages of items."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from responses.errors import InvalidRequest
from responses.items import InputText, Item, Message, OutputText


class Conversation(Struct, frozen=True, tag_field="object", tag="conversation"):
    id: str
    created_at: int
    metadata: dict[str, Any]


class Deleted(Struct):
    id: str
    object: str
    deleted: bool = True


class Page(Struct, tag_field="object", tag="list"):
    data: list[Item]
    first_id: str | None
    last_id: str | None
    has_more: bool


class Paging(Struct):
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"

    def page(self, items: Sequence[Item]) -> Page:
        ordered = items if self.order == "asc" else items[::-1]
        start = 0
        if self.after is not None:  # the last with that id, or a client that repeats an item would page for ever
            start = max((i + 1 for i, item in enumerate(ordered) if item.id == self.after), default=0)
            if not start:
                raise InvalidRequest(f"`after` is {self.after[:100]!r}, which is not one of the items.", param="after")
        data = list(map(listed, ordered[start : start + self.limit]))
        return Page(data, data[0].id if data else None, data[-1].id if data else None, start + len(data) < len(items))


def listed(item: Item) -> Item:
    """On its way out a message's content is always a list of parts."""
    if isinstance(item, Message) and isinstance(item.content, str):
        return structs.replace(item, content=[(OutputText if item.role == "assistant" else InputText)(item.content)])
    return item
