"""What a loader hands to the scheduler, on a GPU or a CPU."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from exllamav3 import Cache, Model, Tokenizer

from app.engine.sizing import GIB, Sizes
from config.settings import EngineSettings

CHECKPOINT_MEMORY = 4 * GIB  # of RAM, for the states from which a recurrent model can resume


@dataclass(frozen=True)
class Tiers:
    """Where pages go when they leave the GPU. Sizes are in bytes."""

    ram: int = 0
    disk: int = 0
    folder: str | None = None

    @classmethod
    def prepare(cls, settings: EngineSettings) -> Self:
        if settings.disk_cache_dir:  # it will hold users' prompts
            Path(settings.disk_cache_dir).mkdir(mode=0o700, parents=True, exist_ok=True)
        ram = settings.ram_cache_gb or (1 if settings.disk_cache_dir else 0)  # pages reach the disk through RAM
        return cls(int(ram * GIB), int(settings.disk_cache_gb * GIB), settings.disk_cache_dir)


@dataclass(frozen=True)
class Loaded:
    model: Model
    cache: Cache
    tokenizer: Tokenizer
    device: str
    sizes: Sizes
    chunk_size: int  # prompt tokens in one forward pass
    longest_draft: int  # of Ponder's own guesses; 0: none
    checkpoint_memory: int = CHECKPOINT_MEMORY
    draft_model: Model | None = None
    draft_cache: Cache | None = None
    vision: Model | None = None
    tiers: Tiers = Tiers()
