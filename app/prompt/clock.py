"""The time that a template prints. It stands still for a conversation, or every turn would miss the cache."""

from collections.abc import Sequence
from datetime import datetime
from threading import Lock

from cachetools import LRUCache

from app.prompt.turns import Turn


class Clock:
    def __init__(self) -> None:
        self._starts: LRUCache[int, datetime] = LRUCache(4096)
        self._lock = Lock()

    def time_for(self, turns: Sequence[Turn]) -> datetime:
        """A conversation is known by all that came before its first answer."""
        first = next((i for i, turn in enumerate(turns) if turn.role == "assistant"), len(turns))
        key = hash(tuple(turn.text for turn in turns[:first]))
        with self._lock:
            if first == len(turns) or key not in self._starts:
                self._starts[key] = datetime.now()
            return self._starts[key]
