"""Calls that a model writes inside its reasoning.

Such a call is held. If it ends the turn the model meant it; if anything follows, it was a draft, and running a
rejected draft does harm, so it goes back into the reasoning as it was written.
"""

from collections.abc import Mapping

from responses.pieces import Piece, Thought
from responses.tools import Schema
from tools.parser import CallParser
from tools.syntax import Syntax


class DraftParser(CallParser):
    """Emits only thoughts. `held` are the pieces of the calls that nothing has followed yet."""

    def __init__(self, syntax: Syntax, tools: Mapping[str, Schema]) -> None:
        super().__init__(syntax, tools)
        self.held: list[Piece] = []
        self._raw: list[str] = []

    def release(self) -> list[Piece]:
        raw, self._raw, self.held = "".join(self._raw), [], []
        return [Thought(raw)] if raw else []

    def _say(self, text: str) -> None:
        for piece in (*self.release(), Thought(text)):
            self.emit(piece)

    def _emit_call(self, piece: Piece) -> None:
        self.held.append(piece)

    def _commit(self) -> None:
        self._raw.append(self._prose.marker(framing=False))

    def _after_call(self, raw: str, *, called: bool, cut: bool) -> None:
        self._arguments.stray.clear()
        if called:
            self._raw.append(raw)
        super()._after_call(raw, called=called, cut=False)
