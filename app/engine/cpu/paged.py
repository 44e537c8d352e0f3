"""The least that ExLlamaV3's generator needs of a model: a config, a paged cache and a forward pass."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from exllamav3 import Cache, Config, Model, Tokenizer
from torch import Tensor

from app.engine.cpu.states import LinearState
from app.engine.drafting import longest_draft
from app.engine.loaded import Loaded
from app.engine.sizing import PAGE, Sizes, pages_for

# Short enough that other streams, and a cancel, get their turn every second or so.
CHUNK_SIZE = 512


class AnyConfig(Config):
    """Reads what all architectures share, whether or not ExLlamaV3 has kernels for this one."""

    def __init__(self, folder: Path) -> None:
        self.arch_string = json.loads((folder / "config.json").read_bytes())["architectures"][0]
        super().__init__(str(folder), model_classes={})


@dataclass(frozen=True)
class Row:
    """One sequence in a forward pass: its pages, and the positions from `start` to `end` that are new."""

    pages: list[int]
    start: int
    end: int
    slots: slice | Tensor  # where positions 0 to `end` lie, in a cache tensor flattened over its pages
    state: LinearState | None

    @classmethod
    def locate(cls, table: list[int], start: int, end: int, state: LinearState | None = None) -> Self:
        pages = table[: pages_for(end)]
        if pages == list(range(pages[0], pages[0] + len(pages))):  # then reading them needs no copy
            return cls(pages, start, end, slice(pages[0] * PAGE, pages[0] * PAGE + end), state)
        slots = torch.tensor(pages)[:, None] * PAGE + torch.arange(PAGE)
        return cls(pages, start, end, slots.flatten()[:end], state)

    def extend(self, store: Tensor, new: Tensor) -> Tensor:
        """Write the new positions into `store`, and return all of the sequence's."""
        flat = store.flatten(0, 1)
        if isinstance(self.slots, slice):
            flat[self.slots][self.start :] = new
            return flat[self.slots]
        flat[self.slots[self.start :]] = new
        return flat.index_select(0, self.slots)


class Pages:
    """The cache's tensors, each of shape (pages, PAGE, ...). The library takes them for one cache layer."""

    def __init__(self, tokens: int, shapes: Sequence[Sequence[int]], dtype: torch.dtype) -> None:
        # Left uninitialized, a page takes up memory only once it is used.
        self.tensors = [torch.empty(tokens // PAGE, PAGE, *shape, dtype=dtype) for shape in shapes]

    def get_tensors(self) -> list[Tensor]:
        return self.tensors

    def copy_page(self, source: Self, from_page: int, to_page: int, num_tokens: int) -> None:
        for mine, theirs in zip(self.tensors, source.tensors, strict=True):
            mine[to_page, :num_tokens] = theirs[from_page, :num_tokens]


class PagedModel(Model):
    """A model with none of the library's modules. A subclass computes the logits."""

    pages: Pages

    def compute(self, input_ids: Tensor, rows: list[Row], keep: int) -> Tensor:
        """Extend the rows by `input_ids`, and return the logits of each one's last `keep` positions."""
        raise NotImplementedError

    def attach(self, pages: Pages, sizes: Sizes, drafting: bool = True) -> Loaded:
        self.pages = pages
        self.output_device = torch.device("cpu")
        draft = longest_draft(self) if drafting else 0
        cache = Cache(self, max_num_tokens=sizes.allocated, max_batch_size=sizes.batch, max_history=draft)
        cache.layers[0, 0] = pages
        cache.initialized = True
        return Loaded(self, cache, Tokenizer.from_config(self.config), "CPU", sizes, CHUNK_SIZE, draft)

    def prefill(self, input_ids: Tensor, params: dict[str, Any]) -> None:
        self.compute(input_ids, rows_of(input_ids, params), keep=1)

    def forward(self, input_ids: Tensor, params: dict[str, Any]) -> Tensor:
        logits = self.compute(input_ids, rows_of(input_ids, params), keep=input_ids.shape[1])
        if padding := -logits.shape[-1] % 32:  # a filter's mask is that wide
            return torch.nn.functional.pad(logits, (0, padding), value=torch.finfo(torch.half).min)
        return logits


def rows_of(input_ids: Tensor, params: dict[str, Any]) -> list[Row]:
    tables, starts = params["block_table"].tolist(), params["cache_seqlens"].tolist()
    states = params.get("recurrent_states") or [None] * len(starts)
    return [
        Row.locate(table, start, start + input_ids.shape[1], state)
        for table, start, state in zip(tables, starts, states, strict=True)
    ]
