"""Guesses how a sequence goes on from an earlier place that ended in the same tokens, and how likely that is.

Each guess is checked against the token that comes, whether or not it was offered as a draft. So the odds are
learnt at no cost, and drafting resumes as soon as it would pay again.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KEYS, _SPAN = 3, 8  # a place is found by the two, the four and the eight tokens before it
_MULTIPLIER = 0x2F0B4C47

_SLICE = 16384  # prompt tokens indexed in one step
_OUTPUT = 8192  # tokens of output that the table has room for; more push older places out

# Odds are kept for each class of match, by its length: 1, 2-3, 4-7, 8-15, and more. They start as these.
_PRIOR = (0.0, 0.1, 0.3, 0.6, 0.8, 0.92)
_LONG = 1 << (len(_PRIOR) - 2)
_LEARNING_RATE = (0.0, 0.1, 0.1, 0.08, 0.05, 0.03)

_EDIT = 12  # after an edit, a copy is expected to go on within this many tokens


class Suffixes:
    """The table maps a hash of some tokens to the latest place after them. Whatever it answers is verified."""

    def __init__(self, prompt: NDArray[np.int64], max_tokens: int) -> None:
        self._tokens = array("i", [-1] * _SPAN)  # so that every place has enough before it
        self._tokens.frombytes(prompt.astype(np.int32).tobytes())
        entries = _KEYS * (len(prompt) + min(max_tokens, _OUTPUT))
        self._places = np.zeros(1 << entries.bit_length(), np.int32)
        self._table = self._places.data  # several times faster for a single entry
        self._mask = len(self._places) - 1
        self._unindexed = range(_SPAN + 1, len(self._tokens) + 1)
        self._odds = list(_PRIOR)
        self._source = 0  # the place of the next guess
        self._matched = 0  # how many tokens before it are the sequence's last ones too
        self._left_off = 0  # the place at which the last long copy ended

    def catch_up(self) -> None:
        """Index some more of the prompt. A long one takes several calls, so that it holds up no step."""
        if self._unindexed:
            places, self._unindexed = self._unindexed[:_SLICE], self._unindexed[_SLICE:]
            tokens = np.frombuffer(self._tokens, np.uint32)
            before = [tokens[places.start - back : places.stop - back] for back in range(1, _SPAN + 1)]
            numbers = np.arange(places.start, places.stop, dtype=np.int32)
            for slots in self._slots(before):
                self._places[slots] = numbers

    def append(self, token: int) -> None:
        tokens = self._tokens
        tokens.append(token)
        if self._matched:
            self._score(tokens[self._source] == token)
        table, end = self._table, len(tokens)
        for slot in self._slots(tokens[: -_SPAN - 1 : -1]):
            if (place := table[slot]) and self._matched < _SPAN:
                self._consider(place)
            table[slot] = end
        if self._left_off and self._matched < _SPAN:
            self._resume(token)

    def guess(self, count: int) -> list[int]:
        """The next tokens. A source that runs into the end of the sequence is a loop, and repeats."""
        if not self._matched:
            return []
        tokens = self._tokens[self._source : self._source + count].tolist()
        return (tokens * count)[:count] if len(tokens) < count else tokens

    def chances(self, count: int, least: float) -> list[float]:
        """For each token of the guess, the chance that it and all before it are right, while that is `least`."""
        if not self._matched:
            return []
        chances, chance = [], 1.0
        for matched in range(self._matched, self._matched + count):
            chance *= self._odds[min(matched, _LONG).bit_length()]
            if chance < least:
                break
            chances.append(chance)
        return chances

    def _slots(self, before: Sequence[Any]) -> tuple[Any, Any, Any]:
        """The slots of a place, given the tokens before it, last first. Takes numbers or arrays of them."""
        a, b, c, d, e, f, g, h = before
        m, mask = _MULTIPLIER, self._mask
        two = (a * m + b) * m & mask
        four = ((two + c) * m + d) * m & mask
        return two, four, ((((four + e) * m + f) * m + g) * m + h) * m & mask

    def _score(self, right: bool) -> None:
        kind = min(self._matched, _LONG).bit_length()
        self._odds[kind] += _LEARNING_RATE[kind] * (right - self._odds[kind])
        if right:
            self._source += 1
            self._matched += 1
        else:
            if self._matched >= _SPAN:
                self._left_off = self._source
            self._matched = 0

    def _consider(self, place: int, head_start: int = 0) -> None:
        tokens, matched = self._tokens, 0
        while matched < _LONG and tokens[place - 1 - matched] == tokens[-1 - matched] >= 0:
            matched += 1
        if matched and matched + head_start > self._matched and place < len(tokens):
            self._source, self._matched = place, matched + head_start

    def _resume(self, token: int) -> None:
        nearby = self._tokens[self._left_off : self._left_off + _EDIT]
        if token in nearby:
            self._consider(self._left_off + nearby.index(token) + 1, head_start=3)
