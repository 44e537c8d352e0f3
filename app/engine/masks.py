"""Compiles grammars against the model's vocabulary, on a thread of their own, and makes masks of tokens.

To these grammars every token is just its text, control tokens included, as it is to the parsers. So a marker may
be written as its token or spelt out, and a grammar need not know which markers are tokens.
"""

from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from app.prompt.shield import Shield
from app.prompt.vocabulary import Vocabulary

Mask = NDArray[np.uint32]  # a bit for each token, set if it is allowed

GRAMMARS = 64  # kept compiled


class Masks:
    def __init__(self, folder: Path, stop_tokens: Collection[int]) -> None:
        self.vocabulary = vocabulary = Vocabulary(folder)
        self._shield = Shield(text for text, id in vocabulary.controls.items() if id in stop_tokens)
        # llguidance needs an end token. It gets one past the vocabulary, since each task has its own.
        self.tokens = [*map(vocabulary.bytes_of, range(vocabulary.size)), b"\xff<end>"]
        self.eos_token_id, self.bos_token_id = vocabulary.size, None
        self.special_token_ids = [vocabulary.size]
        self._tokenizer = LLTokenizer(TokenizerWrapper(self))
        self._thread = ThreadPoolExecutor(2)
        self._compiled: LRUCache[str, Future[LLMatcher]] = LRUCache(GRAMMARS)
        self.not_running_past = lru_cache(maxsize=256)(self._not_running_past)

    def __call__(self, text: str) -> list[int]:
        """The tokens of text that the model is made to write."""
        return self.vocabulary.encode_continuation(self._shield.hide(text), self._shield.reveal)

    def compile(self, grammar: str) -> Future[LLMatcher]:
        """The matcher is shared, so a job reads with a copy. A grammar that has failed is tried again."""
        compiled = self._compiled.get(grammar)
        if compiled is None or _failed(compiled):
            self._compiled[grammar] = compiled = self._thread.submit(self._compile, grammar)
        return compiled

    def only(self, tokens: Iterable[int]) -> Mask:
        mask = np.zeros((len(self.tokens) + 31) // 32, np.uint32)
        for token in tokens:
            set_bit(mask, token, True)
        return mask

    def allowed_by(self, matcher: LLMatcher) -> Mask:
        mask = self.only(())
        matcher.unsafe_compute_mask_ptr(mask.ctypes.data, mask.nbytes)
        set_bit(mask, self.eos_token_id, False)
        return mask

    def consume(self, matcher: LLMatcher, text: str) -> bool:
        return matcher.consume_tokens(self._tokenizer.greedy_tokenize(text))

    def _not_running_past(self, text: str) -> Mask:
        """Every token but those that finish the text and go on with more than whitespace."""
        start = text.encode()
        return ~self.only(i for i, t in enumerate(self.tokens) if t.startswith(start) and t[len(start) :].strip())

    def _compile(self, grammar: str) -> LLMatcher:
        limits = LLParserLimits(verbose_errors=False)  # or an error would put the output in the log
        return LLMatcher(self._tokenizer, grammar, log_level=0, limits=limits)


def _failed(compiled: Future[LLMatcher]) -> bool:
    return compiled.done() and (compiled.exception() is not None or compiled.result().is_error())


def set_bit(mask: Mask, token: int, allowed: bool) -> None:
    if 0 <= token < len(mask) * 32:
        word, bit = divmod(token, 32)
        mask[word] = int(mask[word]) & ~(1 << bit) | allowed << bit
