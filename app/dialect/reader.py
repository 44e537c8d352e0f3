"""Reads one turn of a model's output: the splitter first, and then what is done with thoughts and with text."""

from collections.abc import Iterable, Mapping

from reasoning.channels import ChannelSplitter
from reasoning.format import Opening, ReasoningFormat
from reasoning.splitter import Addressed, PairSplitter, Split, Splitter
from responses.items import Phase
from responses.pieces import Close, Piece, Text, Thought
from responses.tools import Schema
from tools.drafts import DraftParser
from tools.parser import CallParser
from tools.syntax import Syntax


class Reader:
    """Without tools, nothing is taken for a call."""

    def __init__(
        self, format: ReasoningFormat, syntax: Syntax, opening: Opening, tools: Mapping[str, Schema]
    ) -> None:
        self._tools = tools
        self._prefix = syntax.recipient_prefix
        self._syntax = syntax.inside(format.channels) if format.channels else syntax
        marker = syntax.marker if tools else ""
        self.splitter: Splitter = (ChannelSplitter if format.channels else PairSplitter)(
            format, opening, marker
        )
        self._calls: CallParser | None = None
        self._drafts: DraftParser | None = None
        self._held: DraftParser | None = None  # that of a closed block whose calls may yet end the turn
        self._drafting = bool(tools) and not format.channels and not format.calls_inside

    def feed(self, text: str) -> list[Piece]:
        return self._route(self.splitter.feed(text))

    def finish(self, *, cut: bool = False) -> list[Piece]:
        pieces = self._route(self.splitter.finish(cut=cut)) + self._close(cut)
        if self._held:
            pieces += self._held.release() if cut else self._held.held
        return pieces

    def _route(self, splits: Iterable[Split]) -> list[Piece]:
        pieces: list[Piece] = []
        for split in splits:
            if self._held and not isinstance(split, Close):
                pieces += [*self._held.release(), Close()]
                self._held = None
            match split:
                case Text(text, phase) if self._tools:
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
        self._calls = CallParser(self._syntax, self._tools, recipient=recipient, phase=phase)
        return self._calls

    def _close(self, cut: bool) -> list[Piece]:
        parser, drafts = self._calls or self._drafts, self._drafts
        self._calls = self._drafts = None
        pieces = parser.finish(cut=cut) if parser else []
        if drafts and drafts.held:
            self._held = drafts
        return pieces
