"""The models that one engine holds on the GPUs, described but not yet loaded: the target, a drafter, a vision tower."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from exllamav3 import Cache, CacheLayer_fp16, CacheLayer_quant, Config, Model
from exllamav3.modules import BlockSparseMLP, Embedding, Linear

from app.engine.drafting import longest_draft
from app.engine.errors import EngineError
from app.engine.sizing import PAGE, Footprint
from config.settings import EngineSettings


@dataclass(frozen=True)
class Components:
    settings: EngineSettings
    target: Model
    draft: Model | None
    vision: Model | None

    @classmethod
    def describe(cls, folder: Path, settings: EngineSettings) -> Self:
        try:
            config = Config.from_directory(directory=str(folder))
            config.infer_params.moe_cpu_offload = settings.cpu_moe_layers
            sees = settings.vision and "vision" in config.model_classes
            vision = Model.from_config(config=config, component="vision") if sees else None
            components = cls(settings, Model.from_config(config=config), _draft(config, settings), vision)
        except (AssertionError, ValueError) as error:  # how the library refuses an architecture or an option
            raise EngineError(f"ExLlamaV3 cannot run this model: {error}") from error
        components._check()
        return components

    def __iter__(self) -> Iterator[Model]:
        return (model for model in (self.vision, self.draft, self.target) if model is not None)

    @property
    def longest_draft(self) -> int:
        """Of those that Ponder guesses itself."""
        return longest_draft(self.target) if self.settings.drafting else 0

    def weight_bytes(self) -> int:
        """What the weights take on the GPUs. Norms and biases are too small to count."""
        mixtures = [module for module in self.target if isinstance(module, BlockSparseMLP)]
        offloaded = {id(e) for m in mixtures[: self.settings.cpu_moe_layers] for e in (*m.gates, *m.ups, *m.downs)}
        total = 0
        for module in (module for model in self for module in model if id(module) not in offloaded):
            if isinstance(module, Linear):
                total += module.storage_size()
            elif isinstance(module, Embedding) and not module.caps["prefer_cpu"]:
                total += sum(module.config.stc.get_tensor_sizes(prefix=module.key))
        return total

    def footprint(self) -> Footprint:
        """Asks caches that are never allocated, since each kind of attention has a layout of its own."""
        page = slot = 0
        for model in (model for model in self if model is not self.vision):
            cache = self.new_cache(model, tokens=PAGE, slots=1)
            cache.detach_from_model()
            page += sum(int(layer.storage_size()) for layer in cache.layers.values())
            slot += sum(int(layer.storage_size()) for layer in cache.recurrent_layers.values())
        return Footprint(page, slot)

    def new_cache(self, model: Model, tokens: int, slots: int) -> Cache:
        bits = self.settings.cache_bits
        quantization = {} if bits == 16 else {"k_bits": bits, "v_bits": bits}
        drafted = self.draft.caps.get("default_draft_size", 4) if self.draft else 0
        return Cache(
            model=model,
            max_num_tokens=tokens,
            max_batch_size=slots,
            max_history=max(self.longest_draft, drafted),  # to take a rejected draft back
            layer_type=CacheLayer_quant if quantization else CacheLayer_fp16,
            **quantization,
        )

    def _check(self) -> None:
        architecture = self.target.config.architecture
        if self.settings.tensor_parallel and not self.target.caps.get("supports_tp"):
            raise EngineError(f"ExLlamaV3 cannot split {architecture} by tensor. Remove engine.tensor_parallel.")
        if self.settings.cpu_moe_layers and not any(isinstance(module, BlockSparseMLP) for module in self.target):
            raise EngineError(f"{architecture} has no experts. Remove engine.cpu_moe_layers.")
        if self.draft and not (self.draft.caps.get("mtp_draft") or self.draft.caps.get("dflash_draft")):
            if self.vision:
                raise EngineError("engine.draft_model cannot read images. Remove it, or set engine.vision to false.")
            if self.draft.config.vocab_size != self.target.config.vocab_size:
                raise EngineError("engine.draft_model has a vocabulary of another size than the model's.")


def _draft(config: Config, settings: EngineSettings) -> Model | None:
    if settings.draft_model:
        return Model.from_config(config=Config.from_directory(directory=settings.draft_model))
    if settings.mtp and "mtp" not in config.model_classes:
        raise EngineError("This model has no MTP head that ExLlamaV3 can use. Remove engine.mtp.")
    return Model.from_config(config=config, component="mtp") if settings.mtp else None
