"""Drafts save steps and change nothing else."""

import json

import numpy as np
import pytest

from app.engine.cpu import loader
from app.engine.drafting import DEAR_ROW_COST, ROW_COST, best_width
from app.engine.scheduler import Scheduler
from app.engine.suffixes import Suffixes
from config.settings import EngineSettings
from tests.engine.any_device import endless
from tests.engine.driver import merge, task
from tests.engine.random_model import RandomModel, prompt_of
from tests.engine.stepped import only, run, run_steps, scripted_scheduler, steering, watch_widths
from tests.scripted import make_model


@pytest.fixture
def folder(tmp_path):
    return make_model(tmp_path, template="")


@pytest.fixture
def scheduler(folder):
    return scripted_scheduler(folder)


class TestRealWeights:
    """A few tokens are favoured, so that the model repeats itself often, but not always."""

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, tmp_path_factory):
        return RandomModel(tmp_path_factory.mktemp("model"))

    @pytest.mark.parametrize(
        "options",
        [{}, {"temperature": 0.5, "seed": 1}, {"frequency_penalty": 0.01, "repetition_penalty": 1.01}],
        ids=["greedy", "seeded", "penalized"],
    )
    def test_tokens_and_logprobs_are_those_without_drafts(self, model, options):
        bias = {3: 30, 4: 30}
        tasks = [task(prompt_of(250, seed), 560, top_logprobs=3, logit_bias=bias, **options) for seed in range(2)]
        plain, drafted = (
            run_steps(Scheduler(loader.load_model(model.folder, EngineSettings(drafting=drafting))), *tasks)
            for drafting in (False, True)
        )
        for each, slow, fast in zip(tasks, plain, drafted, strict=True):
            assert len(fast) < len(slow) == 560
            assert merge(fast).tokens == merge(slow).tokens
            model.check(list(each.prompt), merge(fast), 1e-3)

    def test_rejected_drafts_leave_nothing_in_the_cache(self, model):
        scheduler = Scheduler(loader.load_model(model.folder, EngineSettings()))
        prompt = prompt_of(200, seed=0)
        prompt += [*run(scheduler, task(prompt, 150, logit_bias={3: 30, 4: 30})).tokens, 9, 9]
        result = run(scheduler, endless(model, prompt))
        assert result.cached == 349
        model.check(prompt, result, 1e-3)


@pytest.mark.parametrize(("drafting", "most", "least"), [(True, 100, 0), (False, 1201, 1201)])
def test_a_copy_takes_few_steps_through_requeues_unless_drafting_is_off(folder, drafting, most, least):
    scheduler, text = scripted_scheduler(folder, drafting=drafting), prompt_of(1200, seed=0)
    scheduler.script.say(text)
    (steps,) = run_steps(scheduler, task([*text, 1, 2]))
    assert merge(steps).tokens == text
    assert least <= len(steps) <= most


def test_a_copy_is_taken_up_again_after_each_edit(scheduler):
    text = prompt_of(600, seed=0)
    edited = [501 if place % 30 == 29 else token for place, token in enumerate(text)]
    scheduler.script.say(edited)
    (steps,) = run_steps(scheduler, task([*text, 1, 2]))
    assert merge(steps).tokens == edited
    assert len(steps) < 100


@pytest.mark.parametrize("length", range(40, 56, 3))
def test_a_limit_or_a_stop_token_ends_a_job_within_a_draft(scheduler, length):
    text = list(range(100, 200))
    scheduler.script.say(text)
    cut = run(scheduler, task(text, max_tokens=length))
    stopped = run(scheduler, task(text, stop_tokens=(text[length],)))
    assert (cut.tokens, cut.ending) == (text[:length], "length")
    assert (stopped.tokens, stopped.ending) == (text[:length], "stop")


@pytest.mark.parametrize("length", range(244, 256, 2))
def test_a_draft_past_the_end_of_a_job_is_not_left_in_the_cache(scheduler, length):
    text = list(range(100, 300))
    scheduler.script.say(text)
    run(scheduler, task(text, max_tokens=length - len(text)))
    pages = scheduler.generator.pagetable.all_pages
    assert [page.kv_position for page in pages if page.kv_position] == [length - 1]


def test_tokens_that_a_grammar_forces_take_no_steps_of_their_own(folder):
    answer = {"a_rather_long_name": "and its only value"}
    results = []
    for drafting in (False, True):
        scheduler = scripted_scheduler(folder, drafting=drafting)
        scheduler.script.say(json.dumps(answer))
        results += run_steps(scheduler, task([1], steering=steering(only(answer))))
    plain, drafted = results
    assert merge(drafted).tokens == merge(plain).tokens
    assert json.loads(scheduler.script.decode(merge(drafted).tokens)) == answer
    assert len(drafted) < len(plain) / 2


def test_a_budget_ends_a_copied_thought_at_the_same_token_and_its_closer_is_one_draft(folder):
    results = []
    for drafting in (False, True):
        scheduler = scripted_scheduler(folder, drafting=drafting)
        thought = scheduler.script.encode("<think>" + "One, two, three, four. " * 40)
        scheduler.script.say(thought)
        results += run_steps(scheduler, task(thought, 90, steering=steering(budget=50)))
    plain, drafted = results
    assert merge(drafted).tokens == merge(plain).tokens
    assert any("/think>" in scheduler.script.decode(step.tokens) for step in drafted)


def test_guesses_that_keep_failing_are_soon_not_drafted(scheduler):
    reply = [token for other in range(100, 400) for token in (1, 2, other)]
    scheduler.script.say(reply)
    widths = watch_widths(scheduler)
    assert run(scheduler, task([3])).tokens == reply
    accepted = len(reply) + 1 - len(widths)
    assert 0 < sum(widths) - accepted < 30  # of the 300 wrong guesses after "1, 2"


@pytest.mark.parametrize(("others", "drafts"), [(1, True), (31, False)])
def test_one_copy_does_not_widen_the_steps_of_many_streams(scheduler, others, drafts):
    text = list(range(100, 200))
    scheduler.script.say(text)
    widths = watch_widths(scheduler)
    run_steps(scheduler, task(text), *(task([1]) for _ in range(others)))
    assert any(widths) == drafts


def test_where_tokens_cost_more_drafts_are_shorter():
    chances = [[0.7**place for place in range(1, 16)]]
    assert best_width(chances, ROW_COST) > best_width(chances, DEAR_ROW_COST) > 0


def test_a_long_prompt_is_indexed_over_several_steps():
    prompt = np.arange(100_000)
    suffixes = Suffixes(prompt, 100)
    found = []
    for start in range(99_000, 99_900, 100):
        suffixes.catch_up()
        for token in range(start, start + 4):
            suffixes.append(token)
        found.append(suffixes.guess(2) == [start + 4, start + 5])
    assert (found[0], found[-1]) == (False, True)
