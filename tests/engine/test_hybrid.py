"""Qwen3.5 with random weights on the CPU, against transformers' own linear attention."""

import pytest
import transformers

from app.engine.cpu import loader
from app.engine.protocol import Prefill
from app.engine.scheduler import Scheduler
from config.settings import EngineSettings
from tests.engine.any_device import endless
from tests.engine.driver import merge, task
from tests.engine.random_model import RandomModel, prompt_of
from tests.engine.stepped import drain, run, run_steps, watch_widths

TOLERANCE = 1e-3
LAYERS = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_hidden_layers": 3,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "hidden_size": 64,
    "intermediate_size": 64,
    "initializer_range": 0.12,
}


def hybrid(folder, model_type="qwen3_5_text", **options):
    model = RandomModel(folder, model_type, **LAYERS | options)
    for name, weight in model.network.named_parameters():
        if name.endswith("A_log"):  # as initialized, a state forgets within a few tokens and hides any mix-up
            weight.data -= 7
    model.network.save_pretrained(folder)
    return model


def load(model, **settings):
    return Scheduler(loader.load_model(model.folder, EngineSettings(**settings)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return hybrid(tmp_path_factory.mktemp("model"))


def test_a_batch_leaves_each_job_its_own_logits(model):
    prompts = [prompt_of(length, seed=length) for length in (1, 3, 257, 600)]
    steps = run_steps(load(model), *(endless(model, prompt) for prompt in prompts))
    for prompt, each in zip(prompts, steps, strict=True):
        model.check(prompt, merge(each), TOLERANCE)


def test_logits_stay_right_through_rejected_drafts_a_requeue_and_a_follow_up(model):
    scheduler, prompt = load(model), prompt_of(250, seed=0)
    widths = watch_widths(scheduler)
    result = run(scheduler, task(prompt, 540, 0.5, seed=1, top_logprobs=3, logit_bias={3: 31.5, 4: 30}))
    assert len(widths) < 540 < len(widths) + sum(widths) - 20
    model.check(prompt, result, TOLERANCE)
    prompt += [*result.tokens, 9, 9]
    result = run(scheduler, endless(model, prompt))
    assert result.cached == 768
    model.check(prompt, result, TOLERANCE)


def test_a_checkpoint_from_an_idle_prefill_serves_several_jobs(model):
    scheduler, shared = load(model, drafting=False), prompt_of(300, seed=0)
    scheduler.prefill_when_idle(Prefill(shared))
    drain(scheduler)
    for last in (1, 2):
        result = run(scheduler, endless(model, [*shared, last]))
        assert result.cached == 256
        model.check([*shared, last], result, TOLERANCE)


def test_the_comparison_notices_a_lost_checkpoint(model):
    scheduler, prompt = load(model), prompt_of(300, seed=0)
    run(scheduler, endless(model, prompt, 1))
    (checkpoint,) = scheduler.generator.recurrent_cache.values()
    checkpoint["target"]["layers"].clear()
    result = run(scheduler, endless(model, prompt))
    assert result.ending == "length"
    with pytest.raises(AssertionError):
        model.check(prompt, result, TOLERANCE)


def test_a_mixture_of_experts_matches_too(tmp_path):
    experts = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    model, prompt = hybrid(tmp_path, "qwen3_5_moe_text", **experts), prompt_of(40, seed=0)
    model.check(prompt, run(load(model), endless(model, prompt)), TOLERANCE)


def test_a_checkpoint_with_a_vision_tower_runs_as_its_text_model(tmp_path):
    model, prompt = hybrid(tmp_path), prompt_of(40, seed=0)
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
    config = transformers.Qwen3_5Config(text_config=model.network.config.to_dict(), vision_config=vision)
    whole = transformers.Qwen3_5ForConditionalGeneration(config)
    whole.model.language_model, whole.lm_head = model.network.model, model.network.lm_head
    whole.save_pretrained(tmp_path)
    model.check(prompt, run(load(model), endless(model, prompt)), TOLERANCE)
