"""Markup as a sequence of units: whole markers, words, runs of whitespace and single characters.

Learning compares renderings unit by unit, so that `</think>` and `</tool_call>` share no prefix. Parsing allows
whitespace around markers, since models do not keep to their template's.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

MARKER = "|".join(
    (
        r"<[^<>\n]{1,48}>",
        r"\[/?(?:[A-Z][A-Z_ ]{1,32}|[a-z][a-z_]{1,32}|\|\w{1,32}\|)\]",
        r"[◁⟦⟨〈【][^\s▷⟧⟩〉】]{1,32}[▷⟧⟩〉】]",
    )
)

# Every pattern is bounded, so a parser never holds back more than a few lines while it waits for a match.
GAP = r"\s{0,64}+"
NEVER = r"(?!)"

_MARKER = regex.compile(MARKER)
_UNIT = regex.compile(rf"{MARKER}|\w+|(?s:.)")
_SEGMENT = regex.compile(rf"{MARKER}|[{{}}\[\](),]|(?:(?!{MARKER})[^\s{{}}\[\](),])+")


def is_marker(text: str) -> bool:
    return _MARKER.fullmatch(text) is not None


def markers(text: str) -> list[str]:
    return _MARKER.findall(text)


def units(text: str) -> list[str]:
    return _UNIT.findall(text)


def segments(text: str) -> list[str]:
    """The stretches of markup between which whitespace does not matter."""
    return _SEGMENT.findall(text)


def common_prefix(a: str, b: str) -> str:
    return "".join(_shared(units(a), units(b)))


def common_suffix(a: str, b: str) -> str:
    return "".join(reversed(_shared(units(a)[::-1], units(b)[::-1])))


def _shared(a: Sequence[str], b: Sequence[str]) -> Sequence[str]:
    return a[: next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))]


@lru_cache(maxsize=1024)
def loosely(text: str) -> str:
    """A pattern for the text with any whitespace between its segments, and none around it."""
    return GAP.join(map(regex.escape, segments(text)))


def escape(text: str) -> str:
    """A pattern for the text that means the same to Python and to llguidance."""
    return regex.sub(r"[^A-Za-z0-9_]", lambda char: rf"\U{ord(char[0]):08x}", text)


def any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of the texts that matches."""
    return _any_of(frozenset(texts))


@lru_cache(maxsize=1024)
def _any_of(texts: frozenset[str]) -> str:
    ordered = sorted(texts, key=lambda text: (-len(text), text))
    return f"(?:{'|'.join(map(regex.escape, ordered))})" if ordered else NEVER
