"""Text between markers: it drops the whitespace that only frames a marker, and knows when it is quoting one."""

from reasoning.scanner import Sink


class Prose:
    def __init__(self, sink: Sink, *, after_marker: bool = False) -> None:
        self._sink = sink
        self._framed = after_marker
        self._space: list[str] = []  # held until the next word shows that it frames nothing
        self._ticks = 0  # backticks directly before the next character
        self._in_span = False
        self._in_fence = False
        self._line_is_blank = True

    @property
    def after_backtick(self) -> bool:
        return self._ticks > 0

    @property
    def opens_span(self) -> bool:
        """The last character is a backtick that opens a code span, so a marker here is only mentioned."""
        return 0 < self._ticks < 3 and not self._in_span

    @property
    def in_code(self) -> bool:
        return self._in_fence or self._in_span or self.opens_span

    @property
    def at_line_start(self) -> bool:
        return self._line_is_blank

    def write(self, text: str) -> None:
        self._follow(text)
        words = text.rstrip()
        if words:
            held = "".join(self._space) + words
            self._space.clear()
            self._sink(_unframed(held) if self._framed else held)
            self._framed = False
        if len(words) < len(text):
            self._space.append(text[len(words) :])

    def marker(self, *, framing: bool = True) -> str:
        """A marker comes next. Takes the whitespace before it, and with `framing` drops that after it too."""
        space, self._space, self._framed = "".join(self._space), [], framing
        self._ticks, self._in_span, self._line_is_blank = 0, False, True
        return space

    def end(self) -> None:
        """The output ends with no marker, so its last whitespace is the model's own."""
        if self._space and not self._framed:
            self._sink(self.marker())

    def _follow(self, text: str) -> None:
        if not self._ticks and "`" not in text and "\n" not in text:
            self._line_is_blank = self._line_is_blank and text.isspace()
            return
        for char in text:
            if char == "`":
                self._ticks += 1
            elif self._ticks:
                self._in_fence ^= self._ticks >= 3
                self._in_span ^= self._ticks < 3
                self._ticks = 0
            if char == "\n":
                self._in_span, self._line_is_blank = False, True
            elif not char.isspace():
                self._line_is_blank = False


def _unframed(text: str) -> str:
    """Blank lines and a lone space go; indentation stays."""
    words = text.lstrip()
    indent = text[: len(text) - len(words)].rpartition("\n")[2]
    return words if indent == " " else indent + words
