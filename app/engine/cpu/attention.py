"""An attention function for transformers that keeps its keys and values in the generator's pages."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from app.engine.cpu.paged import Row


@dataclass(frozen=True)
class Batch:
    rows: list[Row]
    next_store: Callable[[Tensor], Tensor]  # the cache tensor for the keys or values that a layer brings
    keep: int  # how many of the last positions get logits; all but the first of them may be taken back


def paged_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    paged_batch: Batch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **unused: object,
) -> tuple[Tensor, None]:
    """Takes (batch, heads, new, dim) and returns (batch, new, heads, dim). `s_aux` holds the sinks."""
    key, value = key.transpose(1, 2), value.transpose(1, 2)
    key_store, value_store = paged_batch.next_store(key), paged_batch.next_store(value)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    outputs = []
    for index, row in enumerate(paged_batch.rows):
        first = max(row.start + 1 - sliding_window, 0) if sliding_window else 0
        keys = row.extend(key_store, key[index])[first:].transpose(0, 1)
        values = row.extend(value_store, value[index])[first:].transpose(0, 1)
        visible = _visible(row, first, sliding_window)
        outputs.append(_attend(query[index], keys, values, visible, scale, softcap, s_aux))
    return torch.stack(outputs).transpose(1, 2).contiguous(), None


def _visible(row: Row, first: int, window: int | None) -> Tensor | None:
    """Which keys from `first` on each new position may see. A single position sees them all."""
    if row.end - row.start == 1:
        return None
    distance = torch.arange(row.start, row.end)[:, None] - torch.arange(first, row.end)
    return (distance >= 0) & (distance < (window or row.end))


def _attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    visible: Tensor | None,
    scale: float,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    if softcap is None and sinks is None:
        return torch.nn.functional.scaled_dot_product_attention(
            query[None], keys[None], values[None], visible, scale=scale, enable_gqa=True
        )[0]
    heads, new, _ = query.shape
    scores = (query.reshape(len(keys), -1, query.shape[-1]) @ keys.mT * scale).view(heads, new, -1)
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    if visible is not None:
        scores = scores.masked_fill(~visible, -torch.inf)
    total = scores.logsumexp(-1, keepdim=True)
    if sinks is not None:  # a sink takes its share of the attention, and has no value
        total = total.logaddexp(sinks.view(heads, 1, 1))
    weights = (scores - total).exp()
    return (weights.view(len(keys), -1, keys.shape[1]) @ values).view(heads, new, -1)
