"""A draft model, and the rehearsal of drafts, under the real generator, with the CPU's forward pass."""

from dataclasses import replace

import pytest

from app.engine.cpu import loader
from app.engine.protocol import Prefill
from app.engine.rehearsal import LENGTHS, rehearse
from app.engine.scheduler import Scheduler
from config.settings import EngineSettings
from tests.engine.any_device import endless
from tests.engine.driver import merge, task
from tests.engine.random_model import RandomModel, prompt_of
from tests.engine.stepped import drain, run, run_steps, watch_widths
from tests.engine.test_hybrid import hybrid

TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return RandomModel(tmp_path_factory.mktemp("dense"))


def load(model, drafter):
    target, draft = (loader.load_model(each.folder, EngineSettings(cache_size=4096)) for each in (model, drafter))
    return Scheduler(replace(target, draft_model=draft.model, draft_cache=draft.cache))


def test_a_model_that_drafts_for_itself_saves_most_steps_in_a_batch_and_across_a_requeue(dense):
    """Not four in five: its guesses include the ids beyond the tokenizer, which are never sampled."""
    prompts = [prompt_of(length, seed=length) for length in (1, 250)]
    scheduler = load(dense, dense)
    scheduler.generator.longest_draft = 0
    for prompt, steps in zip(prompts, run_steps(scheduler, *(endless(dense, p, 560) for p in prompts)), strict=True):
        assert len(steps) < 560 / 3
        dense.check(prompt, merge(steps), TOLERANCE)


@pytest.mark.parametrize(("recurrent", "longest"), [(False, 15), (True, 7)])
def test_a_rehearsal_has_every_width_and_leaves_nothing_cached(dense, tmp_path, recurrent, longest):
    model, prompt = hybrid(tmp_path) if recurrent else dense, [len(LENGTHS) - 1] * 300
    widths = watch_widths(first := Scheduler(loader.load_model(model.folder, EngineSettings())))
    rehearse(first.loaded)
    assert set(widths) == set(range(longest + 1))
    result = run(Scheduler(first.loaded), endless(model, prompt))
    assert result.cached == 0
    model.check(prompt, result, TOLERANCE)


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_wrong_one_and_longer_guesses_from_the_context_change_no_logit(dense, tmp_path, recurrent):
    model, prompt = hybrid(tmp_path) if recurrent else dense, prompt_of(300, seed=0)
    scheduler = load(model, dense)
    scheduler.prefill_when_idle(Prefill(prompt[:280]))
    drain(scheduler)
    widths = watch_widths(scheduler)
    result = run(scheduler, task(prompt, 600, 0.5, seed=1, top_logprobs=3, logit_bias={3: 32, 4: 30}))
    assert (result.cached >= 256, min(widths), max(widths) > 4) == (True, 4, True)
    model.check(prompt, result, TOLERANCE)
