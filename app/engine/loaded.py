"""What a loader hands to the scheduler, on a GPU or a CPU."""

from dataclasses import dataclass

from exllamav3 import Cache, Model, Tokenizer

from app.engine.sizing import Sizes

CHECKPOINT_MEMORY = 4 << 30  # bytes of RAM for the states from which a recurrent model can resume


@dataclass(frozen=True)
class Loaded:
    model: Model
    cache: Cache
    tokenizer: Tokenizer
    device: str
    sizes: Sizes
    chunk_size: int  # prompt tokens in one forward pass
    longest_draft: int  # 0: no drafting
    checkpoint_memory: int = CHECKPOINT_MEMORY
