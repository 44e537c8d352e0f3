"""Chooses the context, the cache and the batch from the settings, the model and the free memory."""

from dataclasses import dataclass

from app.engine.errors import EngineError
from config.settings import EngineSettings

PAGE = 256
GIB = 1 << 30
BATCH_SIZES = (64, 32, 16, 8, 4, 2, 1)

# Unless told otherwise the cache stops at this many contexts, or at two pages for each job if that is more.
CONTEXTS = 4

# After a load has run out of memory, nothing shrinks below these.
SMALL_CACHE = 2048
SMALL_BATCH = 4


@dataclass(frozen=True)
class Footprint:
    """What a model's cache costs, in bytes."""

    page: int
    slot: int = 0  # for each job in the batch; only recurrent and sliding-window models have such state


@dataclass(frozen=True)
class Sizes:
    context: int
    cache: int
    batch: int

    @property
    def allocated(self) -> int:
        """Tokens to allocate. ExLlamaV3 silently shortens a job that would reach the cache's last slots."""
        return self.cache + PAGE


def choose_sizes(
    settings: EngineSettings, model_context: int, footprint: Footprint, memory: int, slack: int = 0
) -> Sizes:
    """The largest sizes that the settings allow and `memory` bytes hold.

    `slack` bytes are left over as a precaution, unless a size in the settings needs them.
    """
    context, cache = settings.context_size, settings.cache_size
    if context and cache and context > cache:
        raise EngineError(
            f"engine.context_size ({context}) is larger than engine.cache_size ({cache}), which must hold it."
        )
    required = pages_for(cache or context or 1)

    def room(batch: int, slack: int = 0) -> int:
        return (memory - slack - batch * footprint.slot) // max(footprint.page, 1) - 1

    if room(1) < required:
        raise _too_little_memory(settings, max(room(1), 0) * PAGE)
    slack = min(slack, memory // 2)
    # A long context is worth more than a wide batch, so the slots get a quarter of the memory at most.
    batches = (n for n in BATCH_SIZES if n * footprint.slot <= memory // 4)
    batch = next((n for n in batches if not footprint.slot or room(n, slack) >= required), 1)

    wanted = max(CONTEXTS * pages_for(context or model_context), 2 * batch)
    pages = required if cache else max(min(wanted, room(batch, slack)), required)
    return Sizes(context or min(model_context, cache or pages * PAGE), pages * PAGE, batch)


def shrink(sizes: Sizes, settings: EngineSettings) -> Sizes:
    """What to try when `sizes` did not fit after all. A size in the settings is never given up."""
    least = settings.cache_size or settings.context_size or SMALL_CACHE
    cache = pages_for(max(sizes.cache * 2 // 3, least)) * PAGE
    if cache < sizes.cache:
        return Sizes(min(sizes.context, cache), cache, sizes.batch)
    if sizes.batch > SMALL_BATCH:
        return Sizes(sizes.context, sizes.cache, SMALL_BATCH)
    raise _too_little_memory(settings)


def _too_little_memory(settings: EngineSettings, room: int | None = None) -> EngineError:
    """The error for a load that does not fit. `room` is how many tokens would, if that is known."""
    name = "cache_size" if settings.cache_size else "context_size" if settings.context_size else None
    if name is None or room == 0:
        remedy = "Raise engine.gpu_split" if settings.gpu_split else "Free some"
        return EngineError(
            f"The model's weights leave no memory for a cache. {remedy}, or use a smaller or more "
            "strongly quantized model."
        )
    limit = f" to {room} or less" if room else ""
    return EngineError(
        f"There is too little free memory for {getattr(settings, name)} tokens. Lower engine.{name}{limit}, "
        "or remove it to use what fits. On a GPU, a lower engine.cache_bits also makes room."
    )


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)
