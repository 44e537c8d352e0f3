"""One job's draft: the tokens that its steering forces, and those that followed the same text before."""

import numpy as np
from numpy.typing import NDArray

from app.engine.steering import Steerer
from app.engine.suffixes import Suffixes


class Drafter:
    def __init__(self, prompt: NDArray[np.int64], max_tokens: int, steerer: Steerer | None) -> None:
        self._suffixes = Suffixes(prompt, max_tokens)
        self._steerer = steerer
        self._forced: list[int] = []
        self.append = self._suffixes.append

    def chances(self, count: int, least: float) -> list[float]:
        """Prepare a step's draft, and tell for each of its tokens how likely it is to be accepted."""
        self._suffixes.catch_up()
        guessed = self._suffixes.chances(count, least)
        if self._steerer:
            self._forced = self._steerer.forced()[:count]
        if not (forced := self._forced):
            return guessed
        agreed = self._suffixes.guess(len(forced)) == forced
        return [1.0] * len(forced) + (guessed[len(forced) :] if agreed else [])

    def draft(self, width: int) -> list[int]:
        """Always `width` tokens, since a batch is rectangular. Any will do where there is no guess."""
        guess = self._suffixes.guess(width) or [0] * width
        return (self._forced + guess[len(self._forced) :])[:width]
