"""A generator that verifies, in each step, as many drafted tokens as are likely to pay for themselves.

A draft changes no output: every token is still sampled from its own logits, and the draft is kept only as far as
it agrees. The library's own n-gram drafts would not do. They index a whole prompt in one step, always have the same
length, and know nothing of grammars. A draft model or an MTP head drafts in the steps that have no longer guess.
"""

from itertools import zip_longest
from typing import Any

import torch
from exllamav3 import Generator, Model

from app.engine.generation import Generation
from app.engine.loaded import Loaded
from app.engine.sizing import PAGE

# With the token before it a draft fills the 16 rows of the library's decoding kernels. A recurrent model keeps
# history for each drafted token in every slot, so it gets fewer.
LONGEST_DRAFT = 15
LONGEST_RECURRENT_DRAFT = 7

# What a token in a forward pass adds to its time, as a share of the time of an empty one. The first is measured on
# a CPU. The second is an estimate for tokens that bring in experts of their own, or are replayed after a rejection.
ROW_COST = 0.04
DEAR_ROW_COST = 0.12
VERIFYING_COST = 0.05  # of a step that has a draft at all

LEAST_CHANCE = 0.1
MOST_ROWS = 128  # in a step with drafts; the loader leaves memory for their logits


def longest_draft(model: Model) -> int:
    return LONGEST_RECURRENT_DRAFT if model.caps.get("recurrent_states") else LONGEST_DRAFT


def best_width(chances: list[list[float]], row_cost: float) -> int:
    """The length of draft that yields most tokens in a given time. All jobs in a step pay for the same length."""
    tokens, column_cost = float(len(chances)), len(chances) * row_cost
    best, best_rate = 0, tokens / (1 + column_cost)
    for width, column in enumerate(zip_longest(*filter(None, chances), fillvalue=0.0), 1):
        tokens += sum(column)
        rate = tokens / (1 + VERIFYING_COST + column_cost * (width + 1))
        if rate > best_rate:
            best, best_rate = width, rate
    return best


class DraftingGenerator(Generator):
    prefill_cooldown: int
    shared_chunk_size: int

    def __init__(self, loaded: Loaded) -> None:
        super().__init__(
            model=loaded.model,
            cache=loaded.cache,
            tokenizer=loaded.tokenizer,
            max_batch_size=loaded.sizes.batch,
            max_chunk_size=loaded.chunk_size,
            recurrent_cache_size=loaded.checkpoint_memory,
            draft_model=loaded.draft_model,
            draft_cache=loaded.draft_cache,
            draft_max_rows=MOST_ROWS,
            cpu_cache_size=loaded.tiers.ram,
            disk_cache_dir=loaded.tiers.folder,
            disk_cache_size=loaded.tiers.disk,
        )
        self._pace = self.prefill_cooldown, self.shared_chunk_size
        self.longest_draft = loaded.longest_draft
        has_experts = any(".experts." in name for name in loaded.model.config.stc.tensor_file_map)
        self._row_cost = DEAR_ROW_COST if has_experts or self.target_recurrent else ROW_COST

    def iterate_start_jobs(self, results: list[dict[str, Any]]) -> None:
        """While others decode, the library reads one prompt every five steps. Short ones need no such care."""
        super().iterate_start_jobs(results)
        unread = (len(seq.sequence_ids) - seq.kv_position for job in self.active_jobs for seq in job.sequences)
        are_short = all(tokens <= PAGE for tokens in unread)
        self.prefill_cooldown, self.shared_chunk_size = (0, self.max_chunk_size) if are_short else self._pace

    def iterate_gen(self, results: list[dict[str, Any]], draft_tokens: torch.Tensor | None = None) -> None:
        guess = self._draft() if self.longest_draft else None
        is_longer = guess is not None and (draft_tokens is None or guess.shape[1] > draft_tokens.shape[1])
        super().iterate_gen(results, guess if is_longer else draft_tokens)

    def _draft(self) -> torch.Tensor | None:
        jobs: list[Generation] = [job for job in self.active_jobs if job.is_prefill_done()]
        if not jobs or (longest := min(self.longest_draft, MOST_ROWS // len(jobs) - 1)) < 1:
            return None
        chances = [job.drafter.chances(longest, LEAST_CHANCE) for job in jobs]
        if not any(chances) or not (width := best_width(chances, self._row_cost)):
            return None
        if not (width := min(width, *(job.room for job in jobs))):
            return None
        return torch.tensor([job.drafter.draft(width) for job in jobs])
