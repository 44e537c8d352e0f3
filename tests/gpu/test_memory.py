"""What fits on the GPU, and where pages go when they leave it."""

import pytest

from app.engine.client import EngineError
from tests.engine.any_device import endless
from tests.engine.driver import running
from tests.engine.random_model import prompt_of
from tests.server import until

TOLERANCE = 0.05


def answer(engine, model, prompt, max_tokens=12):
    result = engine.finish(engine.submit(endless(model, prompt, max_tokens)))
    model.check(prompt, result, TOLERANCE)
    return result


def test_the_smallest_cache_can_be_filled(dense):
    with running(dense.folder, cache_size=256) as engine:
        assert len(answer(engine, dense, prompt_of(200, seed=0), 56).tokens) == 56


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"cache_size": 2**30}, r"Lower engine\.cache_size"),
        ({"context_size": 2**20, "gpu_split": (1,)}, r"Lower engine\.context_size"),
        ({"gpu_split": (0.001,)}, r"Raise engine\.gpu_split"),
    ],
)
def test_too_little_memory_is_found_at_load_and_names_the_setting(dense, settings, remedy):
    with pytest.raises(EngineError, match=remedy), running(dense.folder, **settings):
        pass


def test_a_cache_that_takes_all_it_may_leaves_room_for_a_long_prefill(dense):
    with running(dense.folder, context_size=2**17, gpu_split=(1.5,)) as engine:
        assert 2**17 <= engine.engine.ready.cache_size < 4 * 2**17
        assert engine.run(prompt_of(2**17 - 9, seed=0), max_tokens=8, logit_bias={1: 100}).tokens == [1] * 8


@pytest.mark.parametrize(("ram", "cached"), [(0, 0), (0.1, 768)])
def test_pages_that_leave_the_gpu_come_back_from_ram(dense, ram, cached):
    with running(dense.folder, cache_size=1024, ram_cache_gb=ram) as engine:
        results = [answer(engine, dense, prompt_of(800, seed)) for seed in (0, 1, 2, 3, 0)]
    assert results[-1].cached == cached


def test_pages_on_disk_outlast_the_engine(dense, tmp_path):
    prompt, tier = prompt_of(800, seed=0), {"disk_cache_dir": str(tmp_path), "ram_cache_gb": 0.1}
    with running(dense.folder, **tier) as engine:
        assert answer(engine, dense, prompt).cached == 0
        until(lambda: sum(path.stat().st_size for path in tmp_path.rglob("*")) > 768 * 2048)
        engine.rest(1)
    with running(dense.folder, **tier) as engine:
        assert answer(engine, dense, prompt).cached == 768
