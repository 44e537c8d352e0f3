"""What a loader hands to the scheduler, on a GPU or a CPU."""

from dataclasses import dataclass

from exllamav3 import Cache, Model, Tokenizer

from app.engine.sizing import Sizes


@dataclass(frozen=True)
class Loaded:
    model: Model
    cache: Cache
    tokenizer: Tokenizer
    device: str
    sizes: Sizes
    chunk_size: int  # prompt tokens in one forward pass
    longest_draft: int  # 0: no drafting
