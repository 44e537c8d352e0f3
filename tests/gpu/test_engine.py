"""The engine on a CUDA GPU, with ExLlamaV3's own kernels."""

import pytest
import torch

from app.engine.client import EngineError
from tests.engine.any_device import AnyDevice, endless
from tests.engine.driver import running
from tests.engine.random_model import RandomModel, prompt_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return RandomModel(tmp_path_factory.mktemp("model"))


class TestHalfPrecisionCache(AnyDevice):
    tolerance = 0.05

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, model):
        with running(model.folder) as engine:
            yield engine

    def test_the_model_is_on_the_gpu_with_its_whole_context(self, engine):
        assert engine.engine.ready.device == torch.cuda.get_device_name(0)
        assert engine.engine.ready.context_size == 4096


class TestQuantizedCache(AnyDevice):
    tolerance = 0.15

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, model):
        with running(model.folder, cache_bits=8) as engine:
            yield engine


def test_the_smallest_cache_can_be_filled(model):
    prompt = prompt_of(200, seed=0)
    with running(model.folder, cache_size=256) as engine:
        result = engine.finish(engine.submit(endless(model, prompt, 56)))
    assert len(result.tokens) == 56
    model.check(prompt, result, TestHalfPrecisionCache.tolerance)


def test_a_cache_beyond_the_memory_names_the_setting(model):
    with (
        pytest.raises(EngineError, match=r"Lower engine\.cache_size"),
        running(model.folder, cache_size=2**30),
    ):
        pass
