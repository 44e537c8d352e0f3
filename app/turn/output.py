"""Turns a job's tokens into the pieces that the client asked for, and counts them."""

import codecs
import json
from collections.abc import Iterator

from msgspec import structs

from app.dialect.reader import Reader
from app.engine.protocol import Progress, Steering, Task
from app.turn.logprobs import LogProbs
from app.turn.plan import Plan
from app.turn.stops import Stops
from reasoning.format import Opening
from responses.pieces import Arguments, Call, Close, Piece, Text, Thought, merged
from responses.response import Usage
from tools.custom import CustomInput
from tools.grammar.lark import accepts
from tools.grammar.turn import MUST_ANSWER
from tools.syntax import Invocation


class Output:
    """`done` is set when a stop string, or the last call allowed, ends the turn before the model does."""

    def __init__(self, plan: Plan) -> None:
        profile = plan.model.profile
        self.done = False
        self.yielding = False  # ends the turn with the open item, unless a call has been made
        self.yielded = False
        self._plan = plan
        self._reader = Reader(plan.expectation)
        self._bytes_of = profile.vocabulary.bytes_of
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._silent = frozenset() if plan.demand.answer is not None else profile.silent_ids
        self._keeps_thoughts = not profile.settings.reasoning.strip_reasoning_only
        self._logprobs = LogProbs(profile.vocabulary)
        self._stop_strings = plan.request.stops
        self._stops: Stops | None = None
        self._custom: CustomInput | None = None
        self._last_text = Text("")
        self._in_call = False
        self._calls = 0
        self.tokens: list[int] = []
        self._reasoning_tokens = 0
        self._cached: int | None = None

    @property
    def usage(self) -> Usage:
        prompt = len(self._plan.task.prompt)
        return Usage.count(prompt, self._cached or 0, len(self.tokens), self._reasoning_tokens)

    def read(self, progress: Progress) -> list[Piece]:
        if self._cached is None and (progress.tokens or progress.ending):
            self._cached = progress.cached
        pieces: list[Piece] = []
        splitter = self._reader.splitter
        for position, token in enumerate(progress.tokens):
            if self.done:
                break
            was_thinking = splitter.thinking
            new = self._refine(self._reader.feed(self._text_of(token)))
            self.tokens.append(token)
            self._reasoning_tokens += bool(was_thinking or splitter.thinking)
            if progress.odds:
                self._logprobs.note(token, progress.odds[position])
                self._logprobs.attach(new)
            pieces += new
        return pieces if len(pieces) < 2 else merged(pieces)

    def finish(self, *, cut: bool) -> list[Piece]:
        if self.done:
            return []
        pieces = self._refine(self._reader.feed(self._decode(b"", True)) + self._reader.finish(cut=cut))
        pieces += self._flush(cut)
        self._logprobs.attach(pieces)
        return merged(pieces)

    def second_attempt(self) -> tuple[list[Piece], Task | None]:
        """The model has ended its turn. If it only thought, closes its block and gives the task that goes on."""
        reader, task = self._reader, self._plan.task
        if reader.answered or not (self._reasoning_tokens or reader.splitter.thinking):
            return [], None
        closing = reader.splitter.closing
        pieces = self._refine(reader.feed(closing))
        if reader.held and self._suffice(reader.held):
            return pieces, None
        closer = self._plan.model.profile.vocabulary.encode_continuation(closing) if closing else []
        closer = closer[: task.max_tokens - len(self.tokens)]
        self.tokens += closer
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
        if token in self._silent and not self._in_call:
            return ""
        text = self._decode(self._bytes_of(token))
        if not self.tokens and self._plan.model.profile.vocabulary.drops_first_space and not self._plan.continues:
            return text.removeprefix(" ")
        return text

    def _refine(self, pieces: list[Piece]) -> list[Piece]:
        refined: list[Piece] = []
        for piece in pieces:
            if self.done:
                break
            match piece:
                case Text(text) if self._stop_strings:
                    self._stops, self._last_text = self._stops or Stops(self._stop_strings), piece
                    refined += [Text(part, piece.phase) for part in self._stops.feed(text)]
                    self.done = self._stops.found
                case Arguments(text) if self._custom:
                    refined += self._custom.feed(text)
                case Text() | Arguments():
                    refined.append(piece)
                case Thought():
                    refined += self._flush(cut=False) + [piece] * self._keeps_thoughts
                case Call(name):
                    refined += self._flush(cut=False)
                    function = self._plan.toolbox.find(name)
                    refined += [function.call if function else piece] * (not self.done)
                    self._custom = CustomInput() if function and function.call.custom else None
                    self._in_call, self._calls = True, self._calls + 1
                case Close():
                    refined += [*self._flush(cut=False), piece]
                    self._in_call = False
                    self.yielded = self.yielding and not self._calls and not self.done
                    self.done |= self.yielded or self._calls == self._plan.demand.most_calls
        return refined

    def _flush(self, cut: bool) -> list[Piece]:
        """The open item is over, so what was held back for it is let go."""
        stops, custom, self._stops, self._custom = self._stops, self._custom, None, None
        if stops and not stops.found:
            parts = stops.finish(cut=cut)
            self.done = stops.found
            return [Text(part, self._last_text.phase) for part in parts]
        return list(custom.finish(cut=cut)) if custom else []


def _calls(pieces: list[Piece]) -> Iterator[tuple[str, str]]:
    joined = merged(pieces)
    for piece, following in zip(joined, [*joined[1:], None], strict=True):
        if isinstance(piece, Call):
            yield piece.name, following.text if isinstance(following, Arguments) else ""
