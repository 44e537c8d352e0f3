"""A model whose prefill is free and whose step takes a set time, to leave only the serving layer to measure."""

import time

import torch

from app.engine.cpu.paged import AnyConfig, PagedModel, Pages
from app.engine.sizing import Footprint, choose_sizes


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
    sizes = choose_sizes(settings, model.config.max_position_embeddings, Footprint(page=1), 1 << 30)
    return model.attach(Pages(sizes.allocated, [()], torch.long), sizes)
