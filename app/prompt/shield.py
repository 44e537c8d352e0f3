"""Keeps users' text from acting as markup.

Before rendering, every marker in a user's text is swapped for a numbered escape. The template's logic cannot see
it there, and the tokenizer can tell it from the template's own markers and encode it as ordinary characters.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

# Printable, so that they pass unchanged through repr() and JSON.
ESCAPE = "⸘"
BOOKMARK = "⸙"
PICTURE = "⸚"

_ESCAPED = re.compile(rf"{ESCAPE}(\d+){ESCAPE}")


class Shield:
    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted({*filter(None, markers), ESCAPE, BOOKMARK, PICTURE})
        self._escapes = {marker: f"{ESCAPE}{i}{ESCAPE}" for i, marker in enumerate(self._markers)}
        self._pattern = re.compile(trie(self._markers))

    def hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._escapes[found[0]], text)

    def hide_all(self, value: Any) -> Any:
        """A copy of a JSON value with every string and key hidden."""
        match value:
            case str():
                return self.hide(value)
            case list():
                return [self.hide_all(entry) for entry in value]
            case dict():
                return {self.hide(key): self.hide_all(entry) for key, entry in value.items()}
        return value

    def reveal(self, text: str) -> str:
        return _ESCAPED.sub(lambda found: self._markers[int(found[1])], text)


def trie(texts: Iterable[str]) -> str:
    """A pattern for the longest of the texts that matches, as fast with thousands of them as with ten."""
    branches = []
    for first, group in groupby(sorted(set(texts), reverse=True), key=lambda text: text[:1]):
        rests = [text[1:] for text in group]
        branches.append(re.escape(first) + (trie(rests) if len(rests) > 1 else re.escape(rests[0])))
    return f"(?:{'|'.join(branches)})" if branches else "(?!)"
