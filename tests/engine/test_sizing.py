"""How the settings, the model and the free memory decide the context, the cache and the batch."""

import pytest

from app.engine.errors import EngineError
from app.engine.sizing import Footprint, Sizes, choose_sizes, shrink
from config.settings import EngineSettings

DENSE = Footprint(page=256)  # a byte for each token
RECURRENT = Footprint(page=256, slot=1024)
PLENTY = 10**9


@pytest.mark.parametrize(
    ("settings", "footprint", "memory", "slack", "expected"),
    [
        ({}, DENSE, PLENTY, 0, Sizes(32768, 131072, 64)),
        ({}, DENSE, 50_000, 0, Sizes(32768, 49664, 64)),
        ({}, DENSE, 10_240, 0, Sizes(9984, 9984, 64)),
        ({}, DENSE, 10_240, 1024, Sizes(8960, 8960, 64)),
        ({}, DENSE, 10_240, PLENTY, Sizes(4864, 4864, 64)),
        ({"context_size": 1000}, DENSE, PLENTY, 0, Sizes(1000, 32768, 64)),
        ({"context_size": 9984}, DENSE, 10_240, 1024, Sizes(9984, 9984, 64)),
        ({"context_size": 65536}, DENSE, PLENTY, 0, Sizes(65536, 262144, 64)),
        ({"cache_size": 1000}, DENSE, PLENTY, 0, Sizes(1000, 1024, 64)),
        ({"cache_size": 2**20}, DENSE, PLENTY, 0, Sizes(32768, 2**20, 64)),
        ({"context_size": 500, "cache_size": 512}, DENSE, 768, 0, Sizes(500, 512, 64)),
        ({}, RECURRENT, PLENTY, 0, Sizes(32768, 131072, 64)),
        ({}, RECURRENT, 32768, 0, Sizes(24320, 24320, 8)),
        ({"context_size": 30000}, RECURRENT, 32768, 0, Sizes(30000, 30464, 2)),
    ],
)
def test_sizes_are_the_largest_that_settings_and_memory_allow(settings, footprint, memory, slack, expected):
    assert choose_sizes(EngineSettings(**settings), 32768, footprint, memory, slack) == expected


@pytest.mark.parametrize(
    ("settings", "memory", "message"),
    [
        ({"context_size": 20000}, 10_240, "Lower engine.context_size to 9984 or less"),
        ({"context_size": 100, "cache_size": 20000}, 10_240, "Lower engine.cache_size to 9984 or less"),
        ({"context_size": 600, "cache_size": 512}, PLENTY, "larger than engine.cache_size"),
        ({}, 300, "weights leave no memory"),
        ({"context_size": 100}, -PLENTY, "weights leave no memory"),
    ],
)
def test_what_does_not_fit_is_named(settings, memory, message):
    with pytest.raises(EngineError, match=message):
        choose_sizes(EngineSettings(**settings), 32768, DENSE, memory)


@pytest.mark.parametrize(
    ("settings", "smallest", "message"),
    [
        ({}, Sizes(2048, 2048, 4), "weights leave no memory"),
        ({"context_size": 5000}, Sizes(5000, 5120, 4), "Lower engine.context_size"),
        ({"cache_size": 5000}, Sizes(5000, 5120, 4), "Lower engine.cache_size"),
    ],
)
def test_shrinking_stops_at_what_was_asked_for(settings, smallest, message):
    settings = EngineSettings(**settings)
    sizes = choose_sizes(settings, 32768, DENSE, PLENTY)
    with pytest.raises(EngineError, match=message):
        for _ in range(20):
            sizes = shrink(sizes, settings)
    assert sizes == smallest
