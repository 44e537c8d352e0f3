"""Turns a job's tokens into the pieces that the client asked for, and counts them."""

import codecs
import json
import time
from array import array
from collections.abc import Iterator

from msgspec import structs

from app.dialect.reader import Reader
from app.engine.protocol import Progress, Steering, Task
from app.turn.logprobs import LogProbs
from app.turn.plan import Plan
from app.turn.shaping import Shaper
from reasoning.format import Opening
from responses.pieces import Arguments, Call, Piece, merged
from responses.response import Usage
from tools.grammar.lark import accepts
from tools.grammar.turn import MUST_ANSWER
from tools.syntax import Invocation


class Output:
    def __init__(self, plan: Plan) -> None:
        profile = plan.model.profile
        self.tokens = array("i")
        self.shaper = Shaper(plan)
        self.first_token_at: float | None = None
        self._plan = plan
        self._reader = Reader(plan.expectation)
        self._vocabulary = profile.vocabulary
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._silent = frozenset() if plan.demand.answer is not None else profile.silent_ids
        self._logprobs = LogProbs(profile.vocabulary)
        self._reasoning_tokens = 0
        self._cached: int | None = None

    @property
    def usage(self) -> Usage:
        prompt = len(self._plan.task.prompt)
        return Usage.count(prompt, self._cached or 0, len(self.tokens), self._reasoning_tokens)

    def read(self, progress: Progress) -> list[Piece]:
        if self._cached is None and (progress.tokens or progress.ending):
            self._cached = progress.cached
            self.first_token_at = None if progress.error else time.monotonic()
        pieces: list[Piece] = []
        splitter = self._reader.splitter
        for position, token in enumerate(progress.tokens):
            if self.shaper.done:
                break
            was_thinking = splitter.thinking
            new = self.shaper.shape(self._reader.feed(self._text_of(token)))
            self.tokens.append(token)
            self._reasoning_tokens += bool(was_thinking or splitter.thinking)
            if progress.odds:
                self._logprobs.note(token, progress.odds[position])
                self._logprobs.attach(new)
            pieces += new
        return pieces if len(pieces) < 2 else merged(pieces)

    def finish(self, *, cut: bool) -> list[Piece]:
        if self.shaper.done:
            return []
        pieces = self.shaper.shape(self._reader.feed(self._decode(b"", True)) + self._reader.finish(cut=cut))
        pieces += self.shaper.flush(cut=cut)
        self._logprobs.attach(pieces)
        return merged(pieces)

    def second_attempt(self) -> tuple[list[Piece], Task | None]:
        """The model has ended its turn. If it only thought, closes its block and gives the task that goes on."""
        reader, task = self._reader, self._plan.task
        if reader.answered or not (self._reasoning_tokens or reader.splitter.thinking):
            return [], None
        closing = reader.splitter.closing
        pieces = self.shaper.shape(reader.feed(closing))
        if reader.held and self._suffice(reader.held):
            return pieces, None
        closer = self._vocabulary.encode_continuation(closing) if closing else []
        closer = closer[: task.max_tokens - len(self.tokens)]
        self.tokens.extend(closer)
        self._reasoning_tokens += len(closer)
        expectation = structs.replace(self._plan.expectation.untyped(), opening=Opening("answering"))
        steering = Steering(expectation, self._plan.grammar(), 0, reader.splitter.since_closing, insist=True)
        left = task.max_tokens - len(self.tokens)
        return pieces, structs.replace(task, prompt=task.prompt + self.tokens, max_tokens=left, steering=steering)

    def _suffice(self, drafts: list[Piece]) -> bool:
        """Calls from the reasoning are held to the same grammar as any other."""
        try:
            calls = [Invocation(name, json.loads(arguments), "id") for name, arguments in _calls(drafts)]
        except ValueError:
            return False
        if self._plan.expectation.binding == "nothing":
            return True
        text = self._plan.expectation.syntax.write(calls[: self._plan.demand.most_calls])
        return accepts(self._plan.grammar(), MUST_ANSWER + text)

    def _text_of(self, token: int) -> str:
        if token in self._silent and not self.shaper.in_call:
            return ""
        text = self._decode(self._vocabulary.bytes_of(token))
        if not self.tokens and self._vocabulary.drops_first_space and not self._plan.continues:
            return text.removeprefix(" ")
        return text


def _calls(pieces: list[Piece]) -> Iterator[tuple[str, str]]:
    joined = merged(pieces)
    for piece, following in zip(joined, [*joined[1:], None], strict=True):
        if isinstance(piece, Call):
            yield piece.name, following.text if isinstance(following, Arguments) else ""
