"""Loads EXL3 or plain safetensors onto the GPUs with ExLlamaV3's kernels, beside a cache that fits."""

import logging
from collections import Counter
from pathlib import Path

import torch
from exllamav3 import Model, Tokenizer
from exllamav3.util.memory import device_mem_info, free_mem

from app.engine.components import Components
from app.engine.drafting import MOST_ROWS
from app.engine.errors import EngineError
from app.engine.loaded import Loaded, Tiers
from app.engine.sizing import GIB, Sizes, choose_sizes, shrink
from config.settings import EngineSettings

CHUNK_SIZE = 2048

# Bytes on each GPU that the library's loader keeps free, and an estimate of what a forward pass needs.
RESERVE = 768 << 20
WORKSPACE = 768 << 20

log = logging.getLogger(__name__)


def load_model(folder: Path, settings: EngineSettings) -> Loaded:
    """The cache must exist before the weights load, so its size rests on an estimate. The library's loader
    then measures real forward passes, and where it finds the estimate too hopeful the cache shrinks."""
    components, usable = Components.describe(folder, settings), _usable_memory(settings)
    context = components.target.config.max_position_embeddings
    memory = sum(usable) - components.weight_bytes()
    slack = WORKSPACE * (len(usable) + bool(components.vision))
    sizes = choose_sizes(settings, context, components.footprint(), memory, slack)

    while (loaded := _load(components, sizes)) is None:
        for model in components:
            model.unload()
        components = Components.describe(folder, settings)
        free_mem()
        sizes = shrink(sizes, settings)
        log.warning("The model did not fit. Trying again with a cache of %d tokens.", sizes.cache)
    return loaded


def _usable_memory(settings: EngineSettings) -> list[int]:
    """Bytes, for each GPU that may be used."""
    free = [max(device_mem_info(device)[0] - RESERVE, 0) for device in range(torch.cuda.device_count())]
    if len(split := settings.gpu_split) > len(free):
        raise EngineError(f"engine.gpu_split names {len(split)} GPUs, and the machine shows {len(free)}.")
    return [min(room, int(gb * GIB)) for room, gb in zip(free, split, strict=False) if gb] if split else free


def _load(components: Components, sizes: Sizes) -> Loaded | None:
    """None if the memory ran out."""
    settings, target, draft = components.settings, components.target, components.draft
    cache = components.new_cache(target, sizes.allocated, sizes.batch)
    draft_cache = components.new_cache(draft, sizes.allocated, sizes.batch) if draft else None
    chunk_size = min(CHUNK_SIZE, sizes.allocated)  # the loader measures with a whole chunk in the cache
    placement = {"use_per_device": list(settings.gpu_split) or None, "max_chunk_size": chunk_size}
    try:
        for model in components:
            if model is not target and not model.caps.get("load_with_target"):
                model.load(**placement)
        rows = max(sizes.batch, MOST_ROWS if cache.max_history else 0)
        target.load(**placement, max_output_size=rows, tensor_p=settings.tensor_parallel, draft_model=draft)
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "Insufficient VRAM" in str(error):
            return None
        raise
    shortages = _shortages()
    # This overwrites pages, so it comes before any generator. It prefills behind a long context too.
    if target.warmup(cache=cache, max_chunk_size=chunk_size) and _shortages() > shortages:
        return None
    return Loaded(
        target,
        cache,
        Tokenizer.from_config(config=target.config),
        _names(target),
        sizes,
        chunk_size,
        components.longest_draft,
        draft_model=draft,
        draft_cache=draft_cache,
        vision=components.vision,
        tiers=Tiers.prepare(settings),
    )


def _shortages() -> int:
    """How often an allocation has failed. The warm-up names the passes that raised, but not why."""
    return sum(torch.cuda.memory_stats(device).get("num_ooms", 0) for device in range(torch.cuda.device_count()))


def _names(model: Model) -> str:
    """Such as "2 x NVIDIA GeForce RTX 4090": the GPUs that got a share."""
    devices = map(torch.device, model.active_devices if model.loaded_tp else (m.device for m in model.modules))
    indexes = sorted({device.index for device in devices if device.type == "cuda"})
    names = Counter(torch.cuda.get_device_name(index) for index in indexes)
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in names.items())
