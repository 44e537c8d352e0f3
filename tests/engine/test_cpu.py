"""Real weights on the CPU: transformers' forward pass under ExLlamaV3's generator."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from app.engine.cpu import kernels, loader
from app.engine.errors import EngineError
from config.settings import EngineSettings
from tests.engine.any_device import AnyDevice, endless
from tests.engine.driver import merge, running
from tests.engine.random_model import RandomModel, prompt_of


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return RandomModel(tmp_path_factory.mktemp("model"))


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model.folder, tmp_path / "model")


class TestCpu(AnyDevice):
    tolerance = 1e-3

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, model):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
            with running(model.folder) as engine:
                yield engine

    def test_the_context_is_the_models_own(self, engine):
        assert (engine.engine.ready.device, engine.engine.ready.context_size) == ("CPU", 4096)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("gemma2", {"sliding_window": 32, "attn_logit_softcapping": 1.0}),
        ("gemma3_text", {"sliding_window": 32, "layer_types": ["sliding_attention", "full_attention"]}),
        ("gpt_oss", {"sliding_window": 32, "num_local_experts": 2, "num_experts_per_tok": 2}),
        ("llama", {"vocab_size": 530, "tie_word_embeddings": True}),
    ],
)
def test_windows_sinks_and_soft_caps_match_transformers(tmp_path, model_type, options):
    from app.engine.scheduler import Scheduler  # only after app.engine.cpu has prepared the library

    model = RandomModel(tmp_path, model_type, **options)
    scheduler = Scheduler(loader.load_model(model.folder, EngineSettings()))
    prompts = [prompt_of(20, seed=0), prompt_of(600, seed=1)]
    for number, prompt in enumerate(prompts):
        scheduler.start(number, endless(model, prompt, 20))
    steps = []
    while not scheduler.idle:
        steps += scheduler.step()
    for number, prompt in enumerate(prompts):
        model.check(prompt, merge([step for step in steps if step.job == number]), TestCpu.tolerance)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "qwen3_next", "layer_types": ["linear_attention", "full_attention"]}, "needs a GPU"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "code.Config"}}, "never runs code"),
        ({"attention_bias": True}, "lacks 8 of the weights"),
    ],
)
def test_a_model_that_the_cpu_cannot_run_is_refused(copy, config, message):
    path = copy / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(EngineError, match=message):
        loader.load_model(copy, EngineSettings())


def test_state_outside_attention_is_found_even_if_the_config_hides_it(model, monkeypatch):
    def load_with_a_convolution(config, load=loader._load_network):
        network = load(config)
        network.model.embed_tokens.register_forward_hook(lambda module, inputs, out: out.cumsum(1))
        return network

    monkeypatch.setattr(loader, "_load_network", load_with_a_convolution)
    with pytest.raises(EngineError, match="keeps state outside its attention layers"):
        loader.load_model(model.folder, EngineSettings())


def test_exl3_weights_are_refused(copy):
    weights = load_file(copy / "model.safetensors") | {"lm_head.trellis": torch.zeros(1, dtype=torch.int16)}
    (copy / "model.safetensors").unlink()
    save_file(weights, copy / "quantized.safetensors")
    with pytest.raises(EngineError, match="EXL3 weights need a GPU"):
        loader.load_model(copy, EngineSettings())


def test_cache_bits_are_refused(model):
    with pytest.raises(EngineError, match=r"engine\.cache_bits needs a GPU"):
        loader.load_model(model.folder, EngineSettings(cache_bits=4))


def test_weights_beyond_the_free_memory_are_refused_before_they_load(model, monkeypatch):
    monkeypatch.setattr(loader, "host_memory_available", lambda: 1 << 20)
    with pytest.raises(EngineError, match="Use a smaller model"):
        loader.load_model(model.folder, EngineSettings())


def test_a_filters_bitmask_hides_cleared_bits_and_all_beyond_its_width():
    logits, out = torch.ones(1, 40), torch.empty(1, 40)
    kernels.apply_logit_bitmask(logits, out, torch.tensor([[0b101 - 2**31]], dtype=torch.int32))
    assert out[0].isfinite().nonzero().flatten().tolist() == [0, 2, 31]
