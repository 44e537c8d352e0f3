"""Pieces: a model's output once its markup is gone. Parsers make them; the builder turns them into events."""

from collections.abc import Sequence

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
