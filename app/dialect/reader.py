"""Reads one turn of a model's output: the splitter first, and then what is done with thoughts and with text."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, structs

from reasoning.channels import ChannelSplitter
from reasoning.format import Opening, ReasoningFormat
from reasoning.splitter import Addressed, PairSplitter, Split, Splitter
from responses.items import Phase
from responses.pieces import Close, Piece, Text, Thought
from responses.tools import Schema
from tools.drafts import DraftParser
from tools.parser import Binding, CallParser
from tools.syntax import Syntax


class Expectation(Struct, frozen=True):
    """What a reader is told of the output to come. Without tools, nothing in it is taken for a call."""

    format: ReasoningFormat
    syntax: Syntax
    opening: Opening
    tools: dict[str, Schema] = {}
    binding: Binding = "nothing"

    def untyped(self) -> Self:
        """Enough to tell where things begin and end, without the schemas that only set arguments' types."""
        return structs.replace(self, tools={name: {} for name in self.tools})


class Reader:
    def __init__(self, expectation: Expectation) -> None:
        format, syntax, opening, tools, binding = structs.astuple(expectation)
        self._tools = tools
        self._binding = binding
        self._prefix = syntax.recipient_prefix
        self._syntax = syntax.inside(format.channels) if format.channels else syntax
        marker = syntax.marker if tools else ""
        kind = ChannelSplitter if format.channels else PairSplitter
        self.splitter: Splitter = kind(format, opening, marker, binding != "nothing")
        self.answered = False  # something other than reasoning has come
        self._calls: CallParser | None = None
        self._drafts: DraftParser | None = None
        self._held: DraftParser | None = None  # that of a closed block whose calls may yet end the turn
        self._drafting = bool(tools) and not format.channels and not format.calls_inside
        self._calls_in_text = bool(tools) and (binding == "nothing" or not format.channels)

    @property
    def held(self) -> list[Piece]:
        """The calls with which the reasoning ended, for as long as nothing has followed them."""
        return self._held.held if self._held else []

    def feed(self, text: str) -> list[Piece]:
        return self._route(self.splitter.feed(text))

    def finish(self, *, cut: bool = False) -> list[Piece]:
        pieces = self._route(self.splitter.finish(cut=cut)) + self._close(cut)
        if self._held:
            pieces += self._held.release() if cut else self.held
        return pieces

    def _route(self, splits: Iterable[Split]) -> list[Piece]:
        pieces: list[Piece] = []
        for split in splits:
            if self._held and not isinstance(split, Close):
                pieces += [*self._held.release(), Close()]
                self._held = None
            self.answered |= isinstance(split, Text | Addressed)
            match split:
                case Text(text, phase) if self._calls or self._calls_in_text:
                    pieces += (self._calls or self._open(None, phase)).feed(text)
                case Thought(text) if self._drafting:
                    pieces += self._close(cut=False) if self._calls else []
                    self._drafts = self._drafts or DraftParser(self._syntax, self._tools)
                    pieces += self._drafts.feed(text)
                case Addressed(recipient):
                    if self._tools:
                        self._open(recipient.removeprefix(self._prefix), None)
                case Close():
                    pieces += self._close(cut=False)
                    pieces += [] if self._held else [split]
                case _:
                    pieces.append(split)
        return pieces

    def _open(self, recipient: str | None, phase: Phase | None) -> CallParser:
        self._calls = CallParser(self._syntax, self._tools, recipient=recipient, phase=phase, binding=self._binding)
        return self._calls

    def _close(self, cut: bool) -> list[Piece]:
        parser, drafts = self._calls or self._drafts, self._drafts
        self._calls = self._drafts = None
        pieces = parser.finish(cut=cut) if parser else []
        if drafts and drafts.held:
            self._held = drafts
        return pieces
