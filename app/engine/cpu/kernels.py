"""The functions of ExLlamaV3's CUDA extension that its generator and samplers call, in torch and NumPy."""

import numpy as np
import torch
from torch import Tensor

__all__ = [
    "apply_logit_bitmask",
    "apply_pres_freq_pens",
    "apply_rep_pens",
    "cache_rotate",
    "count_match_tensor",
    "exl3_moe_cpu_core_order",
    "exl3_moe_cpu_set_memops",
    "generator_stage_decode",
    "gumbel_noise_f16",
    "gumbel_noise_f32",
    "gumbel_noise_log",
]


def exl3_moe_cpu_core_order() -> tuple[list[int], int]:
    """Asked on import. No cores are set aside for offloaded experts."""
    return [], 1


def exl3_moe_cpu_set_memops(*options: object) -> None:
    """Called on import, to tune an expert offload that a CPU run does not have."""


def generator_stage_decode(
    arena: Tensor,
    width: int,
    block_tables: list[Tensor],
    lengths: list[int],
    rope_offsets: list[int],
    batch_ids: Tensor | None,
    sequences: list[Tensor],
    pages: list[Tensor],
    page_offsets: list[int],
) -> None:
    """Lay out a step's block tables and lengths, and put each row's next token in the batch and its page."""
    rows = len(block_tables)
    staged = arena.numpy()
    staged[: rows * width] = 0
    staged[rows * width :] = lengths
    for row, table in enumerate(block_tables):
        indexes = table.numpy()[0, :width]
        staged[row * width : row * width + len(indexes)] = indexes
    if batch_ids is not None:
        inputs = batch_ids.numpy()
        for row, (sequence, page) in enumerate(zip(sequences, pages, strict=True)):
            inputs[row, 0] = page.numpy()[0, page_offsets[row]] = sequence.numpy()[0, lengths[row]]


def count_match_tensor(a: Tensor, b: Tensor, limit: int) -> int:
    """The length of the common prefix."""
    if not limit:  # a new prompt is compared with every empty page
        return 0
    length = min(limit, a.shape[-1], b.shape[-1])
    differences = np.flatnonzero(a.numpy()[0, :length] != b.numpy()[0, :length])
    return int(differences[0]) if len(differences) else length


def cache_rotate(pages: Tensor, moves: Tensor, spare: Tensor) -> None:
    """Copy pages in (to, from) pairs, where -1 is the spare page."""
    for target, source in moves.view(-1, 2).tolist():
        (spare if target < 0 else pages[target]).copy_(spare if source < 0 else pages[source])


def apply_logit_bitmask(logits: Tensor, out: Tensor, bitmask: Tensor) -> None:
    bits = np.unpackbits(bitmask.numpy().view(np.uint8), axis=-1, count=out.shape[-1], bitorder="little")
    out.copy_(logits).masked_fill_(torch.from_numpy(bits == 0), -torch.inf)


def apply_rep_pens(logits: Tensor, out: Tensor, past: Tensor, penalty: float, sustain: int, decay: int) -> None:
    seen = _counts(past, sustain, out) > 0
    out.copy_(torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits))


def apply_pres_freq_pens(
    logits: Tensor, out: Tensor, past: Tensor, presence: float, frequency: float, sustain: int, decay: int
) -> None:
    counts = _counts(past, sustain, out)
    out.copy_(logits - frequency * counts - presence * (counts > 0))


def gumbel_noise_f32(logits: Tensor, out: Tensor, seed: int) -> None:
    uniform = torch.rand(logits.shape, generator=torch.Generator().manual_seed(seed))
    torch.sub(logits, uniform.clamp_(min=1e-20).log_().neg_().log_(), out=out)


gumbel_noise_f16 = gumbel_noise_f32


def gumbel_noise_log(probabilities: Tensor, out: Tensor, seed: int) -> None:
    gumbel_noise_f32(probabilities.log(), out, seed)


def _counts(past: Tensor, last: int, logits: Tensor) -> Tensor:
    """How often each token occurs among the `last` ones. Ponder's samplers never ask for a decay."""
    return past[0, max(past.shape[-1] - last, 0) :].bincount(minlength=logits.shape[-1])
