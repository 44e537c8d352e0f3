"""Splits a model's output into thoughts, text and the bodies of calls, for formats with channels.

Headers are not tidy, so they are searched and not matched: a recipient makes a call, whatever the channel; the
reasoning's label makes a thought; anything else is text. No header fails a turn, and none reaches a field.
"""

import regex

from reasoning.format import Channels
from reasoning.markers import GAP, MARKER, any_of, loosely, markers, segments
from reasoning.prose import Prose
from reasoning.scanner import CUT, EITHER_END, Reading
from reasoning.splitter import Addressed, Splitter
from responses.items import Phase
from responses.pieces import Close, Text
from responses.tools import NAME

_RECIPIENT = regex.compile(rf"\bto=({NAME})")


class ChannelSplitter(Splitter):
    def run(self) -> Reading[None]:
        assert self.format.channels
        self._channels = channels = self.format.channels
        self._labels = set(segments(channels.reasoning + channels.answer + channels.commentary))
        # An end counts where a block or nothing follows; elsewhere it is a string in a file being written.
        starts = any_of(markers(channels.start)[:1] + markers(channels.reasoning)[:1])
        end, start = any_of([channels.end, *channels.turn_ends]), loosely(channels.start)
        self._end = f"{end}(?={GAP}(?:{starts}|{EITHER_END}))|{start}(?={GAP}(?:{MARKER}|to=))"

        if self.thinking:
            yield from self._block(channels.reasoning)
        elif self.answering:
            yield from self._block(channels.answer, continued=True)
        while True:
            yield from self.take(f"{GAP}(?:{start})?")
            if (yield from self.peek(GAP + EITHER_END)):
                return
            yield from self._block((yield from self._header()))

    def _header(self) -> Reading[str]:
        channels = self._channels
        last = channels.header_pattern
        shape = rf"(?={GAP}(?:{MARKER}|to=))[^\n]{{0,256}}?" if channels.header_end else f"{GAP}(?:{NAME})?"
        header = yield from self.take(f"{shape}(?:(?={regex.escape(channels.end)}|{CUT})|{last})")
        if header is None:  # it never ends: read what is known of headers, and take the rest for the body
            header = yield from self.take(f"(?:{GAP}(?:{any_of(self._labels)}|to={NAME})){{0,8}}")
        return header[0] if header else ""

    def _block(self, header: str, *, continued: bool = False) -> Reading[None]:
        prose = self._open(header, continued)
        while (end := (yield from self.until(self._end, prose.write))) and prose.opens_span:
            prose.write(self.skip(end))
        if end and self.thinking:
            self.skip(end)
            self._close_thought()
        elif end:
            self.skip(end)
            self.emit(Close())
            self.answering = False
        elif self.answering:
            prose.end()

    def _open(self, header: str, continued: bool) -> Prose:
        channels = self._channels
        recipient = _RECIPIENT.search(header)
        words = set(regex.findall(rf"{MARKER}|to={NAME}|\w+", header))
        phase: Phase | None = None
        if recipient and recipient[0] not in self._labels:
            self.emit(Addressed(recipient[1]))
        elif words & _own_labels(channels.reasoning, channels):
            self.thinking = channels.pair
            return self._thought
        elif not channels.header_end and set(markers(header)) - self._labels:
            self.emit(Addressed(""))
        elif channels.commentary:
            aside = words & _own_labels(channels.commentary, channels)
            phase = "commentary" if aside else "final_answer"
        self.answering = True
        return Prose(lambda text: self.emit(Text(text, phase)), after_marker=not continued)


def _own_labels(header: str, channels: Channels) -> set[str]:
    return set(segments(header)) - set(segments(channels.answer))
