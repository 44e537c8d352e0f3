"""Recurrent states for the scripted model: a running hash of the tokens taken in, kept in a slot of the cache.

Each allows the rollbacks that its counterpart in ExLlamaV3 allows, and raises at any other.
"""

import zlib

from app.engine.sizing import PAGE


def digest(tokens, start=0):
    return zlib.crc32(tokens.numpy().tobytes(), start)


class LinearState:
    """Like Qwen3.5's: only the draft of the last pass can be taken back, and it must be settled before the next."""

    checkpoint_size = 1

    def __init__(self, cache, slot, position, clear=True, stashed=None):
        self.cache, self.slot, self.position = cache, slot, position
        self.last_history = 0
        cache.model.slots[slot] = list(stashed["hashes"]) if stashed else [0]
        assert position == (stashed["position"] if stashed else 0)

    @property
    def hashes(self):
        """One for each position that the state can still go to, the present one last."""
        return self.cache.model.slots[self.slot]

    def take_in(self, before, tokens):
        if self.last_history:
            raise RuntimeError("the last draft was never settled")
        if (self.position, self.hashes[-1]) != (len(before), digest(before)):
            raise RuntimeError("the state is that of another sequence")
        for token in tokens.numpy():
            self.hashes.append(zlib.crc32(token.tobytes(), self.hashes[-1]))

    def post_advance(self):
        if self.last_history > self.cache.max_history:
            raise RuntimeError("the draft is longer than the cache's history")
        del self.hashes[: -1 - self.last_history]

    def rewind(self, count):
        if not 0 <= count < len(self.hashes):
            raise RuntimeError("the state cannot go back so far")
        del self.hashes[len(self.hashes) - count :]
        self.position -= count
        self.last_history = 0
        self.post_advance()

    def rollback_capacity(self):
        return 0

    def stash(self):
        if self.last_history:
            raise RuntimeError("a checkpoint holds a draft")
        return {"position": self.position, "checkpoint_size": self.checkpoint_size, "hashes": self.hashes[-1:]}

    def free(self):
        del self.cache.model.slots[self.slot]
        self.cache.release_state(self)


class WindowState(LinearState):
    """Like the sliding windows of gpt-oss and Gemma 4: it goes back in place, as far as the start of the last
    full page. Their rings hold two pages beside the window, and drop one at a time."""

    stash_by_rollback = True

    def post_advance(self):
        del self.hashes[: -1 - PAGE - self.position % PAGE]

    def rollback_capacity(self):
        return len(self.hashes) - 1

    def can_stash_at(self, position):
        return 0 <= self.position - position <= self.rollback_capacity()


STATES = {"linear": LinearState, "window": WindowState}
