"""Loads a model with transformers, in float32, as the forward pass under ExLlamaV3's generator."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from exllamav3.util.memory import host_memory_available
from torch import Tensor

from app.engine.cpu import delta
from app.engine.cpu.attention import Batch, paged_attention
from app.engine.cpu.packing import pack_linear_layers
from app.engine.cpu.paged import AnyConfig, PagedModel, Pages, Row
from app.engine.cpu.states import LinearState
from app.engine.drafting import longest_draft
from app.engine.errors import EngineError
from app.engine.loaded import CHECKPOINT_MEMORY, Loaded
from app.engine.sizing import PAGE, Footprint, choose_sizes
from config.settings import EngineSettings

DTYPE = torch.float32
ASSUMED_MEMORY = 8 << 30  # where the system does not say what is free
LAYER_TYPES = {"full_attention", "sliding_attention"}
GPU_SETTINGS = (
    *("cache_bits", "ram_cache_gb", "disk_cache_dir"),
    *("gpu_split", "tensor_parallel", "cpu_moe_layers", "draft_model", "mtp"),
)


class TransformersModel(PagedModel):
    def __init__(self, config: AnyConfig, network: torch.nn.Module) -> None:
        super().__init__(config)
        self._network = network
        if any(isinstance(module, delta.DeltaNet) for module in network.modules()):
            self.caps["recurrent_states"] = True
            self.recurrent_state_cls = LinearState

    def compute(self, input_ids: Tensor, rows: list[Row], keep: int) -> Tensor:
        stores = iter(self.pages.tensors)
        return self._run(input_ids, rows, keep, lambda new: next(stores))

    @torch.inference_mode()
    def probe(self) -> tuple[list[torch.Size], int]:
        """Learn the shapes in which a token is cached and the bytes of a job's linear attention, and check that
        the model keeps no other state."""
        tokens = torch.arange(4)[None] + self.config.vocab_size // 2
        stores: list[Tensor] = []

        def new_store(new: Tensor) -> Tensor:
            stores.append(new.new_empty(1, PAGE, *new.shape[2:]))
            return stores[-1]

        state = LinearState()
        at_once = self._run(tokens, [Row.locate([0], 0, 4, state)], 2, new_store)[:, 1:]
        state.rewind(1)
        filled = iter(stores)
        from_cache = self._run(tokens[:, 3:], [Row.locate([0], 3, 4, state)], 1, lambda new: next(filled))
        if not stores or (at_once - from_cache).abs().max() > 1e-3 * at_once.abs().max():
            raise _needs_gpu(self.config, "keeps state outside its attention layers")
        return [store.shape[2:] for store in stores], state.checkpoint_size

    def _run(self, input_ids: Tensor, rows: list[Row], keep: int, next_store: Callable[[Tensor], Tensor]) -> Tensor:
        logits: Tensor = self._network(
            input_ids=input_ids,
            position_ids=torch.stack([torch.arange(row.start, row.end) for row in rows]),
            use_cache=False,
            logits_to_keep=keep,
            paged_batch=Batch(rows, next_store, keep),
        ).logits
        for row in rows:
            if row.state:
                row.state.position = row.end
        return logits


def load_model(folder: Path, settings: EngineSettings) -> Loaded:
    for name in GPU_SETTINGS:
        if getattr(settings, name) != getattr(EngineSettings(), name):
            raise EngineError(f"engine.{name} needs a GPU. Remove it to run on the CPU.")
    config = AnyConfig(folder)
    if any(name.endswith(".trellis") for name in config.stc.tensor_file_map):
        raise EngineError("EXL3 weights need a GPU. On the CPU, use the model's original safetensors.")
    memory = _memory_beside_weights(config)
    if "OMP_NUM_THREADS" not in os.environ:
        # Every thread waits for the slowest, so one that shares a core with the server slows them all.
        torch.set_num_threads(max(torch.get_num_threads() - 1, 1))

    network = _load_network(config)
    pack_linear_layers(network)
    model = TransformersModel(config, network)
    shapes, state_bytes = model.probe()
    states = 2 + (longest_draft(model) if settings.drafting else 0)  # a checkpoint, and one for each token of a step
    footprint = Footprint(
        page=PAGE * DTYPE.itemsize * sum(shape.numel() for shape in shapes), slot=states * state_bytes
    )
    described = network.config.get_text_config()
    context: int = getattr(described, "max_position_embeddings", None) or config.max_position_embeddings
    sizes = choose_sizes(settings, context, footprint, memory // 2)  # the machine has other work too
    loaded = model.attach(Pages(sizes.allocated, shapes, DTYPE), sizes, settings.drafting)
    return replace(loaded, checkpoint_memory=min(CHECKPOINT_MEMORY, memory // 4))


def _memory_beside_weights(config: AnyConfig) -> int:
    free: int | None = host_memory_available()
    if free is None:
        return ASSUMED_MEMORY
    headers = config.stc.file_headers
    shapes = (headers[file][name]["shape"] for name, file in config.stc.tensor_file_map.items())
    weights: int = DTYPE.itemsize * sum(map(math.prod, shapes))
    if weights > free:
        raise EngineError(
            f"On the CPU this model's weights take {weights / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB "
            "are free. Use a smaller model."
        )
    return free - weights


def _load_network(config: AnyConfig) -> Any:
    transformers.logging.disable_progress_bar()
    transformers.AttentionInterface.register("ponder", paged_attention)
    own_files = {"trust_remote_code": False, "local_files_only": True}
    if config.config_dict.get("model_type") not in transformers.CONFIG_MAPPING:
        raise EngineError(
            f"transformers does not know {config.architecture}, so it cannot run on the CPU. "
            "Ponder never runs code that comes with a model."
        )
    described = transformers.AutoConfig.from_pretrained(config.directory, **own_files)
    text = described.get_text_config()
    known = LAYER_TYPES | ({"linear_attention"} if text.model_type in delta.MODEL_TYPES else set())
    if others := set(getattr(text, "layer_types", None) or ()) - known:
        raise _needs_gpu(config, f"has {' and '.join(sorted(others))} layers")
    network, report = transformers.AutoModelForCausalLM.from_pretrained(
        config.directory,
        dtype=DTYPE,
        attn_implementation="ponder",
        use_safetensors=True,
        output_loading_info=True,
        **own_files,
    )
    if missing := sorted(report["missing_keys"]):  # transformers would go on with random ones
        raise EngineError(f"{config.directory} lacks {len(missing)} of the weights, such as {missing[0]}.")
    delta.replace_linear_attention(network)
    return network


def _needs_gpu(config: AnyConfig, because: str) -> EngineError:
    return EngineError(
        f"{config.architecture} {because}, so it needs a GPU. The CPU runs attention models and Qwen3.5."
    )
