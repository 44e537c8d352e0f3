"""Runs each shape of step once, before any request does.

ExLlamaV3 compiles an attention kernel for each number of new tokens up to 16, and its own warm-up tries only a few.
Drafts and short follow-ups need them all, and would each stop every stream for two seconds. Triton keeps the kernels
on disk, so only a model's first load takes long.
"""

from array import array
from dataclasses import replace

import numpy as np
import torch

from app.engine.drafting import DraftingGenerator
from app.engine.generation import Generation
from app.engine.loaded import Loaded, Tiers
from app.engine.protocol import Task
from config.layers import BUILT_IN_SAMPLING

# Tokens to prefill: every short step, the wider multiplications that are tuned by size, and some spans of pages.
LENGTHS = (*range(1, 17), 23, 48, 80, 96, 112, 128, 300, 555, 1300)


class _Understudy(DraftingGenerator):
    width = 0

    def _draft(self) -> torch.Tensor | None:
        return torch.zeros(1, self.width, dtype=torch.long) if self.width else None


def rehearse(loaded: Loaded) -> None:
    """With a generator of its own, so that the real one starts with an empty cache."""
    generator = _Understudy(replace(loaded, tiers=Tiers()))
    for number, length in enumerate(LENGTHS):
        generator.width = number if number <= loaded.longest_draft else 0
        if length + generator.width + 3 > loaded.sizes.context:
            break
        prompt = np.full(length + 1, number)
        task = Task(prompt=array("i", prompt), max_tokens=2, sampling=BUILT_IN_SAMPLING)
        generator.enqueue(Generation.create(number, task, prompt, [], loaded.tokenizer, None))
        while generator.num_remaining_jobs():
            for result in generator.iterate():
                if result["stage"] == "error":
                    raise result["error"]
    generator.close()
