"""A model whose prefill is free and whose step takes a set time, to leave only the serving layer to measure."""

import dataclasses
import time

import torch
from msgspec import structs

from app.engine.cpu.paged import AnyConfig, PagedModel, Pages
from app.engine.sizing import Footprint, choose_sizes

CHUNK_SIZE = 8192  # beside a stream the library takes one chunk in five steps, and this keeps that short


class InstantModel(PagedModel):
    pace = 0  # the rig sets it from the script

    def prefill(self, input_ids, params):
        pass

    def forward(self, input_ids, params):
        if self.pace:
            time.sleep(self.pace)
        return torch.zeros(*input_ids.shape, -(-self.config.vocab_size // 32) * 32)  # as wide as a filter's mask


def load_model(folder, settings):
    torch.set_num_threads(1)
    model = InstantModel(AnyConfig(folder))
    context = model.config.max_position_embeddings
    # The library walks every page to start a job, so all contestants get a cache of the same size.
    sizes = choose_sizes(structs.replace(settings, cache_size=context), context, Footprint(page=1), 1 << 30)
    loaded = model.attach(Pages(sizes.allocated, [()], torch.long), sizes, settings.drafting)
    return dataclasses.replace(loaded, chunk_size=CHUNK_SIZE)
