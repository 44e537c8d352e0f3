"""The engine on a model with recurrent state. The scripted model fails a job whose state is not its own."""

import json
import random

import pytest

from app.engine.protocol import Prefill
from app.engine.sizing import PAGE
from tests.engine.driver import merge, running, task
from tests.engine.stepped import cached, drain, noise, only, run, run_steps, scripted_scheduler, steering, watch_widths
from tests.scripted import WORKER, Script, make_model

REPLAYED = 272  # the most that a follow-up may read again


@pytest.fixture(params=["linear", "window"])
def folder(request, tmp_path):
    return make_model(tmp_path, template="", state=request.param)


@pytest.fixture
def scheduler(folder):
    scheduler = scripted_scheduler(folder)
    yield scheduler
    assert not scheduler.loaded.model.slots


def edited(text, every):
    return [501 if place % every == every - 1 else token for place, token in enumerate(text)]


def watch_prefills(scheduler):
    """A list that gets the number of tokens in each pass over a prompt."""
    lengths, model = [], scheduler.loaded.model
    prefill = model.prefill

    def watched(input_ids, params):
        lengths.append(input_ids.shape[1])
        prefill(input_ids, params)

    model.prefill = watched
    return lengths


def test_a_conversation_goes_through_the_engines_process(tmp_path):
    folder = make_model(tmp_path, template="", state="linear")
    script, prompt = Script(folder), noise(0, 1400)
    reply = edited(prompt[:800], 30)
    script.say(reply)
    script.say(reply, when="slow", delay=0.02)
    with running(folder, WORKER) as engine:
        engine.engine.prefill_when_idle(Prefill(prompt[:1100]))
        script.wait_for_prefill()
        cancelled = engine.submit(task(script.encode("slow")))
        engine.next(cancelled)
        job = engine.submit(task(prompt))
        cancelled.cancel()
        result = engine.finish(job)
        assert (result.tokens, result.ending, result.cached) == (reply, "stop", 1024)
        assert engine.run([*prompt, *reply, 60], max_tokens=1).cached >= len(prompt + reply) - REPLAYED


def test_a_draft_that_is_not_taken_back_would_be_noticed(scheduler, monkeypatch):
    def keep(state, count):
        state.position, state.last_history = state.position - count, 0

    monkeypatch.setattr(scheduler.loaded.cache.recurrent_state_cls, "rewind", keep)
    scheduler.script.say(edited(noise(0, 100), 30))
    assert "another sequence" in run(scheduler, task(noise(0, 100))).error
    scheduler.loaded.model.slots.clear()


def test_rejected_drafts_are_taken_back_for_each_job_of_a_batch(scheduler):
    text = noise(0, 400)
    replies = {"first": edited(text, 30), "second": edited(text, 23)}
    for name, reply in replies.items():
        scheduler.script.say(reply, when=name)
    widths = watch_widths(scheduler)
    steps = run_steps(scheduler, *(task(text + scheduler.script.encode(name)) for name in replies))
    assert [merge(each).tokens for each in steps] == list(replies.values())
    assert max(widths) == 7
    assert len(widths) < 200
    assert len(widths) + sum(widths) > len(text) + 1


@pytest.mark.parametrize("drafting", [True, False])
def test_a_requeue_reads_nothing_again(folder, drafting):
    scheduler, prompt = scripted_scheduler(folder, drafting=drafting), noise(0, 250)
    reply = edited(prompt * 9, 30)  # past the library's regular checkpoint at 2,048
    scheduler.script.say(reply)
    lengths = watch_prefills(scheduler)
    result = run(scheduler, task(prompt, 3000))
    assert (result.tokens, result.ending) == (reply, "stop")
    assert scheduler.loaded.model.jobs[0].is_requeued
    assert sum(lengths) == len(prompt) - 1


@pytest.mark.parametrize("ending", ["stop", "length"])
def test_a_follow_up_reads_about_a_page_again_wherever_the_reply_ends(scheduler, ending):
    lengths = watch_prefills(scheduler)
    for end in [*range(2 * PAGE - 3, 2 * PAGE + 4), 3 * PAGE - 1]:
        prompt = noise(end, 250)
        reply = (prompt * 3)[: end - len(prompt)]
        scheduler.script.say(reply if ending == "stop" else prompt * 3)
        result = run(scheduler, task(prompt, len(reply) + (ending == "stop")))
        assert (result.tokens, result.ending) == (reply, ending)
        lengths.clear()
        assert run(scheduler, task(prompt + reply + noise(0, 20), 1)).ending == "length"
        assert sum(lengths) <= 20 + REPLAYED


@pytest.mark.parametrize(("steps", "kept"), [(2, 1024), (40, 1280)], ids=["prefilling", "drafting"])
def test_a_cancelled_job_frees_its_slot_and_leaves_a_checkpoint(scheduler, steps, kept):
    prompt = noise(0, 1200)
    scheduler.script.say(prompt)
    scheduler.start(-1, task(prompt))
    written = [token for _ in range(steps) for progress in scheduler.step() for token in progress.tokens]
    scheduler.cancel(-1)
    assert not scheduler.loaded.model.slots
    scheduler.script.clear()
    assert cached(scheduler, prompt + written) == kept


def test_a_steered_job_writes_the_same_with_drafts_across_a_pages_edge(folder):
    answer = {"a_rather_long_name": "and its only value"}
    results = []
    for drafting in (False, True):
        scheduler = scripted_scheduler(folder, drafting=drafting)
        thought = scheduler.script.encode("<think>" + "One, two, three, four. " * 40)
        scheduler.script.say(thought)
        results += run_steps(scheduler, task(thought[:195], 150, steering=steering(only(answer), budget=50)))
    plain, drafted = results
    assert (merge(drafted).tokens, merge(drafted).ending) == (merge(plain).tokens, "stop")
    assert json.loads(scheduler.script.decode(merge(drafted).tokens).partition("</think>")[2]) == answer
    assert len(drafted) < len(plain) / 2


def test_jobs_that_may_each_fill_the_cache_still_run_together(folder):
    scheduler = scripted_scheduler(folder, cache_size=4096)
    scheduler.script.say(noise(0, 20))
    run_steps(scheduler, *(task(noise(seed, 10), 4000) for seed in range(5)))
    assert max(scheduler.script.batches) == 5


def test_more_jobs_than_slots_take_turns(folder):
    scheduler = scripted_scheduler(folder, cache_size=65536)
    scheduler.script.say([1, 2])
    slots = scheduler.loaded.cache.num_slots
    steps = run_steps(scheduler, *(task(noise(seed, 10), 5) for seed in range(slots + 2)))
    assert [merge(each).tokens for each in steps] == [[1, 2]] * (slots + 2)
    assert max(scheduler.script.batches) == slots


@pytest.mark.parametrize("length", [2, 256, 700, 1024])
def test_an_idle_prefill_reads_as_far_as_a_checkpoint_can_be_kept(scheduler, length):
    lengths = watch_prefills(scheduler)
    scheduler.prefill_when_idle(Prefill(noise(0, length)))
    drain(scheduler)
    assert sum(lengths) == length // PAGE * PAGE
    assert cached(scheduler, noise(0, length)) == length // PAGE * PAGE


def test_a_request_ends_an_idle_prefill_and_resumes_from_its_state(scheduler):
    scheduler.prefill_when_idle(Prefill(noise(0, 2000)))
    scheduler.step()
    scheduler.step()
    assert cached(scheduler, noise(0, 2000)) == 512


@pytest.mark.parametrize("reader", ["idle prefill", "job"])
def test_an_interrupted_replay_leaves_the_conversation_that_shares_its_pages_cached(scheduler, reader):
    old = noise(0, 1900)
    cached(scheduler, old)
    branch = old[:1500] + noise(1, 300)  # parts from it before its only checkpoint
    if reader == "job":
        scheduler.start(-1, task(branch))
    else:
        scheduler.prefill_when_idle(Prefill(branch))
    scheduler.step()
    scheduler.cancel(-1)
    assert cached(scheduler, old) == 1792


def test_a_failed_step_leaves_every_slot_to_the_next_generator(folder):
    scheduler = scripted_scheduler(folder)
    scheduler.script.say([1, 2])
    scheduler.script.fail(when="bad", after="so far")
    assert run(scheduler, task(scheduler.script.encode("bad"))).ending == "error"
    assert run(scheduler, task(noise(0, 300))).tokens == [1, 2]
    assert len(scheduler.loaded.cache.free_list) == scheduler.loaded.cache.num_slots


@pytest.mark.parametrize("seed", range(2))
def test_states_stay_right_while_jobs_share_prefixes_and_come_and_go(folder, seed):
    source, scheduler = random.Random(seed), scripted_scheduler(folder, cache_size=8192)
    stem = noise(0, 2600)
    reply = edited(stem[:60], 17)
    scheduler.script.say(reply)
    steps = {}
    for number in range(40):
        prompt = stem[: source.randrange(1, 11) * PAGE - source.randrange(40)] + noise(number, source.choice([0, 300]))
        scheduler.prefill_when_idle(Prefill(prompt[::-1] if number % 2 else prompt))
        scheduler.start(number, task(prompt, 100))
        steps[number] = []
        for _ in range(source.choice([0, 1, 3, 30])):
            for progress in scheduler.step():
                steps[progress.job].append(progress)
        if source.random() < 0.3:
            scheduler.cancel(number)
            del steps[number]
    while scheduler.has_work:
        for progress in scheduler.step():
            steps[progress.job].append(progress)
    assert [(merge(each).error, merge(each).tokens) for each in steps.values()] == [("", reply)] * len(steps)
    assert not scheduler.loaded.model.slots
