"""The base of every parser: text goes in as it is generated, pieces come out, and nothing does I/O.

A parser is written as if it had the whole output, in one generator, `run`. Whenever more text could change what
a pattern matches, the generator pauses. So a result never depends on how the output was split, and since text
leaves the buffer as soon as no match can begin in it, a token costs the same wherever it comes.
"""

from collections.abc import Callable, Generator
from functools import lru_cache
from typing import Generic, TypeVar

import regex

from reasoning.markers import NEVER

# Patterns see the end of the output as a character. Decoded text never holds a surrogate.
END = "\ud800"  # the model ended its turn
CUT = "\ud801"  # a limit did
EITHER_END = f"[{END}{CUT}]"

_BITE = 256

T = TypeVar("T")
P = TypeVar("P")
Match = regex.Match[str]
Reading = Generator[None, None, T]
Sink = Callable[[str], None]


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """The pattern, and a twin that can only match partially: it finds text that is still undecided."""
    return regex.compile(pattern), regex.compile(f"(?>{pattern}){NEVER}")


class Scanner(Generic[P]):
    def __init__(self) -> None:
        self.unread = ""
        self.tape: list[str] | None = None  # while it is a list, whatever is read is added to it
        self._ended = False
        self._pieces: list[P] = []
        self.emit = self._pieces.append
        self._steps = self.run()

    def run(self) -> Reading[None]:
        raise NotImplementedError

    def feed(self, text: str) -> list[P]:
        for start in range(0, len(text), _BITE):
            self.unread += text[start : start + _BITE]
            next(self._steps, None)
        pieces = self._pieces.copy()
        self._pieces.clear()
        return pieces

    def finish(self, *, cut: bool = False) -> list[P]:
        self._ended = True
        return self.feed(CUT if cut else END)

    @property
    def was_cut(self) -> bool:
        return self.unread.endswith(CUT)

    def peek(self, pattern: str) -> Reading[Match | None]:
        """The match that begins right here, if there is one."""
        whole, undecided = _compile(pattern)
        while not self._ended and (not self.unread or undecided.match(self.unread, partial=True)):
            yield
        return whole.match(self.unread)

    def take(self, pattern: str) -> Reading[Match | None]:
        if match := (yield from self.peek(pattern)):
            self.read(match.end())
        return match

    def until(self, pattern: str, sink: Sink) -> Reading[Match | None]:
        """Streams text to the sink up to the next match, which is left unread. None: the output ended."""
        whole, undecided = _compile(pattern)
        while True:
            match = whole.search(self.unread, partial=not self._ended)
            if match is None:
                settled = len(self.unread) - self._ended
            elif match.partial or self._ended:
                settled = match.start()
            else:
                pending = undecided.search(self.unread, partial=True)
                settled = min(match.start(), pending.start()) if pending else match.start()
                match = None if pending and pending.start() == settled else match
            if settled:
                sink(self.read(settled))
            if self._ended or (match and not match.partial):
                return match
            yield

    def skip(self, match: Match) -> str:
        """Reads past the match that `until` or `peek` has just returned."""
        return self.read(len(match[0]))

    def read(self, length: int) -> str:
        text, self.unread = self.unread[:length], self.unread[length:]
        if self.tape is not None:
            self.tape.append(text)
        return text
