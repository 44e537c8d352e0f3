"""What a job's linear attention layers remember, in the form that ExLlamaV3's generator saves and rewinds."""

from dataclasses import dataclass
from typing import Any

from exllamav3 import Cache
from torch import Tensor


@dataclass(frozen=True)
class Memory:
    """One layer's, after some token. It is never changed, so a checkpoint needs no copy.

    As a tuple it would be opened by the library, which keeps the tensors of dropped checkpoints for reuse.
    """

    recent: Tensor  # the last inputs of the convolution: (kernel - 1, channels)
    matrix: Tensor  # (heads, key size, value size)


class LinearState:
    def __init__(
        self,
        cache: Cache = None,
        slot: int = 0,
        position: int = 0,
        clear: bool = True,
        stashed: dict[str, Any] | None = None,
    ) -> None:
        self.cache, self.slot, self.position = cache, slot, position
        # For each layer, its memory after each token that the last pass has logits for.
        self.layers: dict[int, list[Memory]] = dict(stashed["layers"]) if stashed else {}

    @property
    def last_history(self) -> int:
        """How many drafted tokens can still be taken back."""
        return max(map(len, self.layers.values()), default=1) - 1

    @property
    def checkpoint_size(self) -> int:
        return sum(memory.recent.nbytes + memory.matrix.nbytes for *_, memory in self.layers.values())

    def rewind(self, count: int) -> None:
        self.layers = {layer: [history[-1 - count]] for layer, history in self.layers.items()}
        self.position -= count

    def rollback_capacity(self) -> int:
        return 0

    def stash(self) -> dict[str, Any]:
        return {"position": self.position, "checkpoint_size": self.checkpoint_size, "layers": dict(self.layers)}

    def free(self) -> None:
        self.cache.release_state(self)
