"""A vision tower that sees only an image's size and its first pixel."""

import torch
from exllamav3 import MMEmbedding

from tests.scripted.script import EDGE

PATCH = 16


class ScriptedVision:
    def __init__(self, script):
        self._script = script

    def get_image_embeddings(self, tokenizer, image):
        if not (count := (image.width // PATCH) * (image.height // PATCH)):
            raise ValueError("the image is smaller than a patch")
        self._script.record("images", [image.size, image.getpixel((0, 0))])
        return MMEmbedding(torch.zeros(count, 1), torch.tensor([[EDGE, *[-1] * count, EDGE]]))
