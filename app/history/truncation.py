"""`truncation: auto`: the ways to shorten a history from its start, mildest first."""

from array import array
from collections.abc import Sequence

from msgspec import json

from app.history.opening import standing
from responses.items import FunctionCallOutput, Item, Message, ToolCall

_encode = json.Encoder(enc_hook=array.tobytes).encode  # an embedded image counts by its ids


def cuts(items: Sequence[Item], step: int) -> list[int]:
    """Places that part no call from its result, about `step` bytes apart, and always the last such place.

    They are counted from the start, so that the same one is chosen for many turns and the prefix cache holds.
    """
    answered = {item.call_id for item in items if isinstance(item, FunctionCallOutput)}
    places, waiting, size, last = [], set[str](), 0, 0
    for position, item in enumerate(items):
        begins_turn = _is_users(item) or (position and isinstance(items[position - 1], FunctionCallOutput))
        if begins_turn and not waiting:
            last = position
            if size >= step:
                places.append(position)
                size = 0
        size += len(_encode(item))
        if isinstance(item, ToolCall) and item.call_id in answered:
            waiting.add(item.call_id)
        elif isinstance(item, FunctionCallOutput):
            waiting.discard(item.call_id)
    return sorted({*places, last})


def cut(items: Sequence[Item], place: int) -> list[Item]:
    """Instructions stay, and so does the user's message that a tool loop is still answering."""
    dropped, kept = items[:place], items[place:]
    task = [item for item in dropped if _is_users(item)][-1:] if kept and not _is_users(kept[0]) else []
    return [*standing(dropped), *task, *kept]


def _is_users(item: Item) -> bool:
    return isinstance(item, Message) and item.role == "user"
