"""Gives each piece of a message the log probabilities of the tokens that it was made from."""

from app.engine.protocol import Odds
from app.prompt.vocabulary import Vocabulary
from responses.items import LogProb, TopLogProb
from responses.pieces import Piece, Text


class LogProbs:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._waiting: list[LogProb] = []  # the parsers may hold a token's text for a while
        self._in_message = False

    def note(self, token: int, odds: Odds) -> None:
        top = [TopLogProb(*self._describe(other, logprob)) for other, logprob in odds.top]
        self._waiting.append(LogProb(*self._describe(token, odds.logprob), top))

    def attach(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, Text):
                piece.logprobs = self._waiting if self._in_message else self._covering(piece.text)
            self._in_message, self._waiting = isinstance(piece, Text), []

    def _covering(self, text: str) -> list[LogProb]:
        """The tokens before a message's first words were markup."""
        data, wanted = b"", text.encode()
        for start in reversed(range(len(self._waiting))):
            data = bytes(self._waiting[start].bytes) + data
            if wanted in data:
                return self._waiting[start:]
        return self._waiting

    def _describe(self, token: int, logprob: float) -> tuple[str, float, list[int]]:
        data = self._vocabulary.bytes_of(token)
        return data.decode(errors="replace"), logprob, list(data)
