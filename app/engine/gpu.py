"""Loads EXL3 or plain safetensors onto the GPUs with ExLlamaV3's kernels, beside a cache that fits."""

import logging
from collections import Counter
from pathlib import Path

import torch
from exllamav3 import Cache, CacheLayer_fp16, CacheLayer_quant, Config, Model, Tokenizer
from exllamav3.modules import Embedding, Linear
from exllamav3.util.memory import device_mem_info, free_mem

from app.engine.drafting import MOST_ROWS, longest_draft
from app.engine.errors import EngineError
from app.engine.loaded import Loaded
from app.engine.sizing import PAGE, Footprint, Sizes, choose_sizes, shrink
from config.settings import EngineSettings

CHUNK_SIZE = 2048

# Bytes on each GPU that the library's loader keeps free, and an estimate of what a forward pass needs.
RESERVE = 768 << 20
WORKSPACE = 768 << 20

log = logging.getLogger(__name__)


def load_model(folder: Path, settings: EngineSettings) -> Loaded:
    """The cache must exist before the weights load, so its size rests on an estimate. The library's loader
    then measures real forward passes, and where it finds the estimate too hopeful the cache shrinks."""
    model = _describe(folder)
    context = model.config.max_position_embeddings
    footprint = cache_footprint(model, settings)
    devices = range(torch.cuda.device_count())
    memory = sum(max(device_mem_info(device)[0] - RESERVE, 0) for device in devices) - weight_bytes(model)
    sizes = choose_sizes(settings, context, footprint, memory, slack=WORKSPACE * len(devices))

    while (loaded := _load(model, settings, sizes)) is None:
        model.unload()
        model = _describe(folder)
        free_mem()
        sizes = shrink(sizes, settings)
        log.warning("The model did not fit. Trying again with a cache of %d tokens.", sizes.cache)
    return loaded


def weight_bytes(model: Model) -> int:
    """What the weights take on the GPUs. Norms and biases are too small to count."""
    total = 0
    for module in model:
        if isinstance(module, Linear):
            total += module.storage_size()
        elif isinstance(module, Embedding) and not module.caps["prefer_cpu"]:
            total += sum(model.config.stc.get_tensor_sizes(prefix=module.key))
    return total


def cache_footprint(model: Model, settings: EngineSettings) -> Footprint:
    """Asks a cache that is never allocated, since each kind of attention has a layout of its own."""
    cache = _new_cache(model, settings, tokens=PAGE, slots=1)
    cache.detach_from_model()
    return Footprint(
        page=sum(int(layer.storage_size()) for layer in cache.layers.values()),
        slot=sum(int(layer.storage_size()) for layer in cache.recurrent_layers.values()),
    )


def _describe(folder: Path) -> Model:
    try:
        return Model.from_config(config=Config.from_directory(directory=str(folder)))
    except (AssertionError, ValueError) as error:  # how the library refuses an architecture or an option
        raise EngineError(f"ExLlamaV3 cannot run this model: {error}") from error


def _new_cache(model: Model, settings: EngineSettings, tokens: int, slots: int) -> Cache:
    bits = settings.cache_bits
    quantization = {} if bits == 16 else {"k_bits": bits, "v_bits": bits}
    return Cache(
        model=model,
        max_num_tokens=tokens,
        max_batch_size=slots,
        max_history=longest_draft(model) if settings.drafting else 0,  # to take a rejected draft back
        layer_type=CacheLayer_quant if quantization else CacheLayer_fp16,
        **quantization,
    )


def _load(model: Model, settings: EngineSettings, sizes: Sizes) -> Loaded | None:
    """None if the memory ran out."""
    cache = _new_cache(model, settings, sizes.allocated, sizes.batch)
    chunk_size = min(CHUNK_SIZE, sizes.allocated)  # the loader measures with a whole chunk in the cache
    try:
        model.load(max_chunk_size=chunk_size, max_output_size=max(sizes.batch, MOST_ROWS if settings.drafting else 0))
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "Insufficient VRAM" in str(error):
            return None
        raise
    model.warmup(cache=cache, max_chunk_size=chunk_size)  # overwrites pages, so before any generator
    tokenizer = Tokenizer.from_config(config=model.config)
    return Loaded(model, cache, tokenizer, _names(model), sizes, chunk_size, longest_draft=cache.max_history)


def _names(model: Model) -> str:
    """Such as "2 x NVIDIA GeForce RTX 4090": the GPUs that got a layer."""
    devices = {torch.device(module.device) for module in model.modules}
    indexes = sorted(device.index for device in devices if device.type == "cuda")
    names = Counter(torch.cuda.get_device_name(index) for index in indexes)
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in names.items())
