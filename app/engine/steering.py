"""The one filter of a steered job: it leaves thinking free, closes it at the budget, and then starts the grammar.

It reads the output with the same reader as the server, so the two agree on where the reasoning ends. ExLlamaV3's
own trigger token would fire on a quoted closer, and its injection of tokens would switch every filter off.
"""

import codecs
import logging

import numpy as np
import torch
from exllamav3 import Filter, Tokenizer
from llguidance import LLMatcher

from app.dialect.reader import Reader
from app.engine.masks import Mask, Masks, set_bit
from app.engine.protocol import Task
from tools.grammar.turn import MAY_THINK, MUST_ANSWER

log = logging.getLogger(__name__)

_GRACE = 4  # tokens past the budget in which to finish a character or a marker


class Steerer(Filter):
    """A failure is kept in `error` and ends the job. Raised, it would take the whole batch with it."""

    def __init__(self, task: Task, tokenizer: Tokenizer, masks: Masks, grammar: LLMatcher) -> None:
        # Any trigger makes the generator ask again after each token of a draft whether the filter is active.
        super().__init__(tokenizer, trigger_token=-1, prefix_str=None, eos_after_completed=False)
        assert task.steering
        self.error = ""
        steering = task.steering
        self._masks = masks
        self._grammar = grammar
        self._binds = steering.expectation.binding != "nothing"
        self._stops = [*tokenizer.config.eos_token_id_list, *task.stop_tokens]
        self._reader = Reader(steering.expectation)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._left = steering.budget
        self._forced: list[int] = []
        self._matcher: LLMatcher | None = None
        self._done = False

        self._reader.feed(steering.begun)
        if self._reader.splitter.thinking:
            self._watch_budget()
        elif self._binds or steering.insist:
            self._start(MAY_THINK if steering.expectation.opening.state == "fresh" else MUST_ANSWER, steering.begun)

    @property
    def is_active(self) -> bool:
        return bool(self.error or self._forced or self._matcher or self._rest_of_closer)

    @is_active.setter
    def is_active(self, value: bool) -> None:
        """The generator sets it by the trigger token. Here it follows from the state."""

    def use_background_worker(self) -> bool:
        """A mask takes less time than handing it to a thread, and is made while the GPU runs the pass anyway."""
        return False

    def forced(self) -> list[int]:
        """The next tokens, as far as the model has no choice."""
        if self._forced or not self._matcher:
            return self._forced
        return self._matcher.compute_ff_tokens()

    def reset(self) -> None:
        pass

    def feed(self, token: int) -> bool:
        if not self._done and not self.error:
            try:
                self._advance(token)
            except Exception as error:
                log.exception("Steering a job failed")
                self.error = f"Steering the model failed: {type(error).__name__}."
        return False

    def get_next_logit_mask(self) -> torch.Tensor:
        mask = self._mask()
        if self.error or not mask.any():
            self.error = self.error or "The grammar allows no token here."
            mask = self._masks.only(self._stops)
        return torch.from_numpy(mask.view(np.int32)).unsqueeze(0)

    def _mask(self) -> Mask:
        if self._forced:
            return self._masks.only(self._forced[:1])
        if self._matcher is None:
            return self._masks.not_running_past(self._rest_of_closer)
        mask = self._masks.allowed_by(self._matcher)
        self._note_error()
        # Calls at the end of the reasoning may end the turn. The server decides whether they will do.
        may_end = self._matcher.is_accepting() or bool(self._reader.held)
        for token in self._stops:
            set_bit(mask, token, may_end)
        return mask

    @property
    def _rest_of_closer(self) -> str:
        """While a closer of several tokens is under way, its last must not run on into the answer."""
        splitter = self._reader.splitter
        if self._binds and splitter.thinking and splitter.unread:
            closer = splitter.thinking.closer
            return closer.removeprefix(splitter.unread) if closer.startswith(splitter.unread) else ""
        return ""

    def _advance(self, token: int) -> None:
        splitter = self._reader.splitter
        was_thinking, was_forced = splitter.thinking, bool(self._forced)
        del self._forced[:1]
        if self._matcher:
            self._matcher.consume_token(token)
            self._note_error()
        if self._binds and self._reader.answered:
            return  # no block can open any more, so the grammar alone matters
        self._reader.feed(self._decoder.decode(self._masks.vocabulary.bytes_of(token)))

        if splitter.thinking:
            self._matcher = None
            if self._left is not None and was_thinking:
                self._left -= 1
            if not self._forced:
                self._watch_budget()
        elif was_thinking and (self._binds or was_forced):
            self._start(MUST_ANSWER, splitter.since_closing)
        elif self._reader.answered and not self._binds:
            self._matcher, self._done = None, True

    def _watch_budget(self) -> None:
        splitter = self._reader.splitter
        midway = splitter.unread.strip() or self._decoder.getstate()[0]
        if self._left is not None and self._left <= (-_GRACE if midway else 0):
            self._forced = self._masks(splitter.closing)

    def _start(self, state: str, text: str) -> None:
        self._matcher = self._grammar.deep_copy()
        self._masks.consume(self._matcher, state + text)
        self._note_error()

    def _note_error(self) -> None:
        if self._matcher and self._matcher.is_error():
            self.error = f"The grammar failed: {self._matcher.get_error().splitlines()[0]}"
