"""Prompts that are read into the prefix cache while the engine is idle."""

import pytest

from app.engine.protocol import Prefill
from tests.engine.driver import running, task
from tests.engine.stepped import cached, drain, noise, run, scripted_scheduler
from tests.scripted import WORKER, Script, make_model

CONTEXT = 4096


@pytest.fixture
def folder(tmp_path):
    return make_model(tmp_path, template="", context=CONTEXT)


@pytest.fixture
def scheduler(folder):
    return scripted_scheduler(folder, cache_size=CONTEXT)


def test_a_prompt_sent_ahead_is_cached_and_is_no_job(folder):
    script, prompt = Script(folder), noise(0, 700)
    with running(folder, WORKER) as engine:
        engine.engine.prefill_when_idle(Prefill(prompt, "tenant"))
        assert script.wait_for_prefill() == [prompt]
        assert script.prompts == script.cancelled == []
        assert engine.run([*prompt, 60]).cached == 0
        assert engine.run([*prompt, 60], cache_salt="tenant").cached == 700


@pytest.mark.parametrize("length", [2, 255, 256, 258, 1024, 3000])  # the library never copies a lone token
def test_every_token_is_cached_wherever_the_prompt_ends(scheduler, length):
    scheduler.prefill_when_idle(Prefill(noise(0, length)))
    drain(scheduler)
    assert cached(scheduler, noise(0, length)) == length


def test_a_request_ends_the_prefill_and_uses_what_was_read(scheduler):
    scheduler.prefill_when_idle(Prefill(noise(0, 2000)))
    scheduler.step()
    scheduler.step()
    assert cached(scheduler, noise(0, 2000)) == 512
    assert not scheduler.has_work
    assert scheduler.script.prefilled == []


def test_nothing_is_read_while_a_job_runs(scheduler):
    scheduler.script.say(noise(1, 20))
    scheduler.prefill_when_idle(Prefill(noise(0, 10)))
    run(scheduler, task([1]))
    assert scheduler.script.prefilled == []
    drain(scheduler)
    assert scheduler.script.prefilled == [noise(0, 10)]


def test_only_free_pages_are_used(scheduler):
    old, shared = noise(0, 12 * 256 + 100), 2 * 256
    cached(scheduler, old)  # takes 13 of the 17 pages
    ahead = old[:shared] + noise(1, 3000)
    for prompt in (ahead, noise(2, 300)):
        scheduler.prefill_when_idle(Prefill(prompt))
        drain(scheduler)
    held = sorted(page.kv_position for page in scheduler.generator.pagetable.all_pages)
    assert held == [102] + [256] * 16
    assert cached(scheduler, ahead) == shared + 4 * 256


def test_the_newest_goes_first_and_only_a_few_wait(scheduler):
    prompts = [noise(seed, 300) for seed in range(6)]
    for prompt in prompts[:-1]:
        scheduler.prefill_when_idle(Prefill(prompt))
    scheduler.step()
    scheduler.prefill_when_idle(Prefill(prompts[-1]))
    drain(scheduler)
    assert scheduler.script.prefilled == prompts[:1:-1]


@pytest.mark.parametrize("prompt", [[], [-1], [10**6], [1] * (CONTEXT + 1)])
def test_a_prompt_that_no_task_could_have_is_ignored(scheduler, prompt):
    scheduler.prefill_when_idle(Prefill(prompt))
    assert not scheduler.has_work
