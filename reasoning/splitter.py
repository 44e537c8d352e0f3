"""Splits a model's output into thoughts and text, for formats with a pair of markers.

The rule is that a guess never swallows the answer. A closer counts wherever it stands, except directly after a
backtick that opens a code span. An opener counts at the start of the output. Further on it counts only while no
block has been closed and no call begun: a configured one anywhere, a learnt one at the start of a line.
"""

import regex
from msgspec import Struct

from reasoning.format import Opening, Pair, ReasoningFormat
from reasoning.markers import GAP, NEVER, any_of
from reasoning.prose import Prose
from reasoning.scanner import CUT, EITHER_END, Reading, Scanner
from responses.pieces import Close, Text, Thought


class Addressed(Struct):
    """The text up to the next `Close` is the body of a call."""

    recipient: str


Split = Thought | Text | Addressed | Close


class Splitter(Scanner[Split]):
    """`thinking` is the pair whose block is open. `answering` is set once the answer has begun.

    `bound`: a grammar holds the answer, so no block can open in the middle of it.
    """

    def __init__(self, format: ReasoningFormat, opening: Opening, call_marker: str, bound: bool) -> None:
        super().__init__()
        self.format = format
        self.opening = opening
        self.thinking = opening.pair
        self.answering = opening.state == "continuing"
        self._call = regex.escape(call_marker) or NEVER
        self._closed = bound or opening.state != "fresh"
        self._thought = Prose(lambda text: self.emit(Thought(text)), after_marker=True)

    @property
    def closing(self) -> str:
        """The text that would close the open block from here."""
        if self.thinking is None:
            return ""
        end = self.thinking.end
        if self.unread and not self._thought.opens_span and end.lstrip().startswith(self.unread):
            return end.lstrip().removeprefix(self.unread)
        return "\n" + end if self._thought.opens_span and not end[0].isspace() else end

    @property
    def since_closing(self) -> str:
        """All that was written after the last closer."""
        return "".join(self.tape or ()) + self.unread

    def _close_thought(self) -> None:
        self.emit(Close())
        self._thought.marker()
        self.thinking, self._closed, self.tape = None, True, []


class PairSplitter(Splitter):
    def run(self) -> Reading[None]:
        self._pairs = {pair.opener: pair for pair in reversed(self.format.pairs)}
        self._prose = Prose(lambda text: self.emit(Text(text)), after_marker=self.opening.state == "answering")
        if self.thinking:
            yield from self.take(GAP + regex.escape(self.thinking.opener))  # written again out of habit
            yield from self._think(self.thinking)
        if not self.answering:
            yield from self._begin()
        while pair := (yield from self._answer()):
            yield from self._think(pair)
            yield from self._begin()

    def _begin(self) -> Reading[None]:
        """Reads what may stand before the answer: blocks, a closer too many, and wrappers."""
        closers = any_of(pair.closer for pair in self.format.pairs)
        while marker := (yield from self.take(f"{GAP}(?:({any_of(self._pairs)})|{closers})")):
            self._prose.marker()
            if marker[1]:
                yield from self._think(self._pairs[marker[1]])
        for wrapper in self.format.wrappers:
            opener = regex.escape(wrapper.opener) or NEVER
            if wrapper.start.isspace() or (yield from self.take(GAP + opener)):
                self._prose.marker()

    def _think(self, pair: Pair) -> Reading[None]:
        self.thinking, self.answering = pair, False
        prose, call = self._thought, self._call if self.format.calls_inside else NEVER
        while marker := (yield from self.until(f"({regex.escape(pair.closer)})|{call}", prose.write)):
            if not prose.opens_span:
                break
            prose.write(self.skip(marker))
        if marker:
            self.read(len(marker[1] or ""))
            self._close_thought()
        self._prose.marker()

    def _answer(self) -> Reading[Pair | None]:
        """Reads the answer to its end, or to the opener of a block, whose pair it returns."""
        self.answering = self.thinking is None
        prose, configured = self._prose, {pair.opener for pair in self.format.configured}
        openers = configured | {self.format.learnt.opener} if self.format.learnt else configured
        ends = any_of(wrapper.closer for wrapper in self.format.wrappers if wrapper.closer)
        wrapped = f"(?P<wrapper>{ends})(?={GAP}(?:{EITHER_END}|{self._call}))"
        late = f"|(?P<opener>{any_of(openers)})|(?P<call>{self._call})" if openers else ""
        while marker := (yield from self.until(wrapped if self._closed else wrapped + late, prose.write)):
            text = self.skip(marker)
            if marker.lastgroup == "wrapper":
                prose.marker()
            elif text in openers and not prose.opens_span and (text in configured or prose.at_line_start):
                prose.marker()
                return self._pairs[text]
            else:
                self._closed |= marker.lastgroup == "call"
                prose.write(text)
        if self.unread == CUT or not any(wrapper.end for wrapper in self.format.wrappers):
            prose.end()
        return None
