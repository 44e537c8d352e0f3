"""The engine on a CUDA GPU, with ExLlamaV3's own kernels: each kind of model, and each way to run one."""

import pytest
import torch

from app.engine.protocol import Prefill
from tests.engine.any_device import AnyDevice, endless
from tests.engine.driver import merge, running
from tests.engine.random_model import prompt_of
from tests.gpu import models
from tests.server import until

CACHE = 2**18  # never full, since an idle prefill takes only empty pages


class OnGpu(AnyDevice):
    tolerance = 0.05
    settings = {}

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, dense):
        return dense

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, model, tmp_path_factory):
        with cls.start(model, tmp_path_factory.mktemp("work")) as engine:
            yield engine

    @classmethod
    def start(cls, model, scratch):
        return running(model.folder, cache_size=CACHE, **cls.settings)

    def test_the_model_is_on_the_gpu_with_its_whole_context(self, engine):
        assert engine.engine.ready.device == torch.cuda.get_device_name(0)
        assert engine.engine.ready.context_size == 4096

    def test_what_is_read_while_idle_serves_a_later_job(self, model, engine):
        def result():
            prompt = prompt_of(600, seed=len(tried))
            engine.engine.prefill_when_idle(Prefill(prompt, "idle"))
            engine.rest(0.5)
            tried.append([*prompt, 1, 2])
            done = engine.finish(engine.submit(endless(model, tried[-1], cache_salt="idle")))
            return done.cached >= 512 and done

        tried = []
        done = until(result, 10)
        model.check(tried[-1], done, self.tolerance)


class TestDense(OnGpu):
    pass


class TestQuantizedCache(OnGpu):
    tolerance = 0.15
    settings = {"cache_bits": 8}


class TestTensorParallel(OnGpu):
    settings = {"tensor_parallel": True, "gpu_split": (8,)}


class TestDraftModel(OnGpu):
    @classmethod
    def start(cls, model, scratch):
        return running(model.folder, cache_size=CACHE, draft_model=str(model.folder))

    def test_a_model_that_drafts_for_itself_saves_steps(self, model, engine):
        prompt = prompt_of(40, seed="itself")
        steps = engine.steps(engine.submit(endless(model, prompt, 100)))
        assert len(steps) < 60
        model.check(prompt, merge(steps), self.tolerance)


class TestExl3(OnGpu):
    tolerance = 0.15

    @classmethod
    def start(cls, model, scratch):
        return running(models.quantized(model, scratch), cache_size=CACHE, **cls.settings)


class TestExpertsOnTheCpu(TestExl3):
    settings = {"cpu_moe_layers": 1}

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, tmp_path_factory):
        return models.mixture(tmp_path_factory.mktemp("mixture"))


class TestSlidingWindow(OnGpu):
    resumes_within_a_page = False

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, tmp_path_factory):
        return models.windowed(tmp_path_factory.mktemp("windowed"))


class TestLinearAttention(OnGpu):
    tolerance = 0.1  # its state is kept in half precision
    resumes_within_a_page = False

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, hybrid):
        return hybrid


class TestMtp(TestLinearAttention):
    settings = {"mtp": True}
