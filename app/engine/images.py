"""Runs the vision tower, and keeps each embedding for as long as the server may put it in a prompt."""

import logging
from collections.abc import Iterable

import torch
from exllamav3 import MMEmbedding
from exllamav3.util import cuda_sync_active
from PIL import Image

from app.engine.errors import EngineError, describe
from app.engine.loaded import Loaded
from app.engine.protocol import Embed, Embedded

log = logging.getLogger(__name__)


class Embeddings:
    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._kept: dict[str, MMEmbedding] = {}

    @torch.inference_mode()
    def add(self, image: Embed) -> Embedded:
        assert self._loaded.vision
        self._kept = {name: self._kept[name] for name in image.keep if name in self._kept}
        try:
            pixels = Image.frombytes("RGB", image.size, image.pixels)
            embedding = self._loaded.vision.get_image_embeddings(tokenizer=self._loaded.tokenizer, image=pixels)
        except Exception as error:
            log.warning("An image could not be embedded. %s", describe(error))
            cuda_sync_active()  # raises if the CUDA context is lost, which only a new process can mend
            return Embedded(image.name, error=describe(error))
        if embedding.last_index >= 2**31:  # the library never uses an id twice, and prompts are 32 bits wide
            raise SystemExit("The ids for images have run out. A new engine starts afresh.")
        self._kept[image.name] = embedding
        spellings = [embedding.token_list_at(position) for position in range(embedding.align or 1)]
        tensors = [embedding.embeddings, *(embedding.deepstack_embeddings or ())]
        return Embedded(image.name, spellings, sum(tensor.nbytes for tensor in tensors))

    def named(self, names: Iterable[str]) -> list[MMEmbedding]:
        try:
            return [self._kept[name] for name in names]
        except KeyError:
            raise EngineError("An image in the prompt is no longer embedded.") from None
