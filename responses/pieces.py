"""Pieces: a model's output once its markup is gone. Parsers make them; the builder turns them into events."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import Struct

from responses.items import LogProb, Phase


class Thought(Struct, gc=False):
    text: str


class Text(Struct, gc=False):
    text: str
    phase: Phase | None = None
    logprobs: Sequence[LogProb] = ()


class Call(Struct, gc=False):
    """Opens a call. Its arguments follow, as JSON or, for a custom tool, as plain text."""

    name: str
    namespace: str | None = None
    custom: bool = False


class Arguments(Struct, gc=False):
    text: str


class Close(Struct, gc=False):
    """The open item is finished. A piece of another kind implies this."""


Piece = Thought | Text | Call | Arguments | Close


def merged(pieces: Iterable[Piece]) -> list[Piece]:
    """The same pieces, with neighbours that belong to one item joined."""
    joined: list[Piece] = []
    for _, group in groupby(pieces, type):
        first, *_ = run = list(group)
        text = "".join(getattr(piece, "text", "") for piece in run)
        if isinstance(first, Text):
            joined.append(Text(text, first.phase, [p for piece in run for p in getattr(piece, "logprobs", ())]))
        elif isinstance(first, Thought | Arguments):
            joined.append(type(first)(text))
        else:
            joined += run
    return joined
