"""Remembers the reasoning behind each call, for clients that send the call back without it."""

from collections.abc import Iterable, Iterator

from cachetools import LRUCache

from responses.items import FunctionCallOutput, Item, Message, Reasoning, ReasoningText, ToolCall

_CAPACITY = 16 << 20  # characters
_OVERHEAD = 256  # of an entry, so that short ones are bounded in number too


class Recall:
    """Keyed by Ponder's own random call ids."""

    def __init__(self, capacity: int = _CAPACITY) -> None:
        self._thoughts: LRUCache[tuple[str, str], str] = LRUCache(capacity, lambda text: len(text) + _OVERHEAD)

    def remember(self, owner: str, output: Iterable[Item]) -> None:
        thought = ""
        for item in output:
            if isinstance(item, Reasoning):
                thought = f"{thought}\n\n{item.text}" if thought else item.text
            elif isinstance(item, ToolCall) and 0 < len(thought) < self._thoughts.maxsize - _OVERHEAD:
                self._thoughts[owner, item.call_id] = thought

    def restore(self, owner: str, items: Iterable[Item]) -> Iterator[Item]:
        has_thought = False
        for item in items:
            if isinstance(item, Reasoning):
                has_thought |= bool(item.text)
            elif isinstance(item, FunctionCallOutput) or (isinstance(item, Message) and item.role != "assistant"):
                has_thought = False
            elif isinstance(item, ToolCall) and not has_thought and (owner, item.call_id) in self._thoughts:
                has_thought = True
                yield Reasoning(content=[ReasoningText(self._thoughts[owner, item.call_id])])
            yield item
