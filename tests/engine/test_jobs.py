"""Batching, caching, endings, cancelling and failures, with the scripted model."""

import math
import random

import pytest

from tests.engine.driver import merge, running, task
from tests.scripted import WORKER, Script, make_model

CONTEXT = 4096


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_model(
        tmp_path_factory.mktemp("model"),
        template="",
        added_tokens=["<think>"],
        special_tokens=["<|im_start|>"],
        stop_tokens=["<|im_end|>", "<|call|>"],
        context=CONTEXT,
    )


@pytest.fixture(scope="module")
def engine(folder):
    with running(folder, WORKER, cache_size=CONTEXT) as engine:
        yield engine


@pytest.fixture
def script(folder):
    script = Script(folder)
    script.clear()
    return script


@pytest.fixture
def noise(request):
    """Tokens that no other test has put in the cache. They decode to punctuation, digits and capitals."""
    source = random.Random(request.node.name)
    return lambda length: source.choices(range(58), k=length)


def test_tokens_arrive_as_written_added_and_special_ones_too(engine, script):
    text = "<think>naïve 🙂<|im_start|> world"
    script.say(text)
    result = engine.run(script.encode("Hello"))
    assert (result.tokens, result.ending) == (script.encode(text), "stop")
    assert script.prompts == [script.encode("Hello")]


def test_the_rule_found_latest_in_the_prompt_wins_and_then_the_newest(engine, script):
    script.say("old", when="second")
    script.say("new", when="second")
    script.say("early", when="first")
    script.say("default")
    replies = engine.run_together([task(script.encode(text)) for text in ("first second", "first", "none")])
    assert [script.decode(reply.tokens) for reply in replies] == ["new", "early", "default"]


def test_every_stop_token_of_the_model_and_of_the_task_ends_a_job(engine, script):
    script.say("a<think>b<|call|>c")
    assert script.decode(engine.run([1]).tokens) == "a<think>b"
    assert script.decode(engine.run([1], stop_tokens=tuple(script.encode("<think>"))).tokens) == "a"


def test_a_logit_bias_overrules_the_script(engine, script):
    script.say([10, 11, 12])
    assert engine.run([1], logit_bias={11: -100}).tokens == [10]
    assert engine.run([1], max_tokens=5, logit_bias={20: 100}).tokens == [20] * 5


def test_logprobs_are_finite_for_a_token_whose_probability_underflows(engine, script):
    script.say([10])
    (odds,) = engine.run([1], max_tokens=1, logit_bias={20: 100}, top_logprobs=20).odds
    assert odds.logprob == pytest.approx(-90)
    assert odds.top[0] == (10, 0)
    assert len(odds.top) == 20
    assert all(math.isfinite(value) for _, value in odds.top)


@pytest.mark.parametrize("ending", ["stop", "length", "error"])
def test_half_a_character_is_delivered_at_any_ending(engine, script, ending):
    tokens = script.encode("a🙂")[:-1]
    if ending == "error":
        script.fail(after=tokens)
    else:
        script.say(tokens)
    result = engine.run([1], max_tokens=len(tokens) + (ending != "length"), top_logprobs=1)
    assert (result.tokens, result.ending) == (tokens, ending)
    assert [odds.top[0][0] for odds in result.odds] == tokens


def test_a_job_can_fill_a_context_as_large_as_the_cache(engine, script, noise):
    script.say(noise(200))
    result = engine.run(noise(CONTEXT - 100), max_tokens=100)
    assert (len(result.tokens), result.ending) == (100, "length")


@pytest.mark.parametrize(
    ("prompt", "max_tokens", "cause"),
    [([1] * CONTEXT, 1, "context"), ([1], CONTEXT, "context"), ([], 1, "empty"), ([-1], 1, "vocabulary")],
)
def test_a_task_that_cannot_run_ends_with_the_cause(engine, prompt, max_tokens, cause):
    result = engine.run(prompt, max_tokens=max_tokens)
    assert result.ending == "error"
    assert cause in result.error


def test_jobs_that_may_each_fill_the_cache_still_run_together(engine, script, noise):
    script.say(noise(100), delay=0.002)
    results = engine.run_together([task(noise(10), CONTEXT - 10) for _ in range(4)])
    assert [len(result.tokens) for result in results] == [100] * 4
    assert max(script.batches) == 4


def test_cached_is_true_from_the_first_token_and_through_requeues(engine, script, noise):
    shared, reply = noise(700), noise(1200)
    assert engine.run([*shared, 60, 60]).cached == 0
    script.say(reply)
    job = engine.submit(task([*shared, 61, 61], top_logprobs=1))
    steps = engine.steps(job)
    assert {step.cached for step in steps} == {700}
    assert merge(steps).tokens == [odds.top[0][0] for odds in merge(steps).odds] == reply


def test_a_follow_up_finds_the_reply_in_the_cache(engine, script, noise):
    prompt, reply = noise(300), noise(600)
    script.say(reply)
    engine.run(prompt)
    assert engine.run(prompt + reply + noise(20), max_tokens=1).cached == 900


def test_pages_stay_right_through_eviction_and_defragmentation(engine, script, noise):
    source = random.Random(0)
    stems, reply = [noise(900) for _ in range(4)], noise(12)
    script.say(reply)
    results = []
    for _ in range(25):
        prompts = [source.choice(stems)[: source.randrange(900)] + noise(200) for _ in range(6)]
        results += engine.run_together([task(prompt) for prompt in prompts])
    assert [result.tokens for result in results] == [reply] * 150
    assert any(result.cached > 512 for result in results)


def test_a_reader_that_is_behind_gets_all_that_waits_at_once(engine, script, noise):
    reply = noise(50)
    script.say(reply)
    unread = engine.submit(task([1], top_logprobs=0))
    engine.run([2])
    (step,) = engine.steps(unread)
    assert (step.tokens, len(step.odds), step.ending) == (reply, 50, "stop")


@pytest.mark.parametrize("moment", ["queued", "prefilling", "streaming"])
def test_a_cancelled_job_leaves_the_engine(engine, script, noise, moment):
    script.say(noise(1000), delay=0.02)
    script.say("done", when="quick")
    # One of these takes most of the cache, so a second waits, and would for good if its pages stayed taken.
    prompts = [noise(3000), noise(3000)]
    first, second = (engine.submit(task(prompt, 1000)) for prompt in prompts)
    if moment == "prefilling":
        engine.run([], max_tokens=1)  # refused, in the same message as the first chunk's step
    else:
        engine.next(first)
    order = [second, first] if moment == "queued" else [first, second]
    for job in order:
        job.cancel()
        job.cancel()
        assert engine.steps(job) == []
    assert script.decode(engine.run(noise(3000) + script.encode("quick"), max_tokens=9).tokens) == "done"
    assert script.cancelled == (prompts[::-1] if moment == "queued" else prompts)


def test_a_cancel_wakes_the_reader(engine, script, noise):
    script.say(noise(1000), delay=0.02)
    job = engine.submit(task([1]))
    engine.runner.get_loop().call_later(0.01, job.cancel)
    assert all(step.ending is None for step in engine.steps(job))
    assert script.wait_for_cancel() == [[1]]


def test_a_cancel_after_the_end_does_nothing(engine, script):
    script.say("done")
    job = engine.submit(task([1]))
    assert engine.run([2]).ending == "stop"
    job.cancel()
    assert script.decode(engine.finish(job).tokens) == "done"
    assert script.cancelled == []


def test_a_failed_prefill_fails_that_job_alone(engine, script, noise):
    reply = noise(50)
    script.say(reply)
    script.fail(when="bad", in_prefill=True)
    good, bad = engine.run_together([task(noise(9)), task(noise(9) + script.encode("bad"))])
    assert (good.tokens, good.ending) == (reply, "stop")
    assert (bad.ending, bad.error) == ("error", "RuntimeError: scripted failure")


def test_a_failed_step_fails_its_batch_but_not_those_who_wait(engine, script, noise):
    script.say("fine")
    script.say(noise(1000), when="beside", delay=0.002)
    script.fail(when="bad", after="so far so good " * 5)
    prompts = [script.encode("beside"), script.encode("bad"), noise(3500)]
    beside, bad, waiting = engine.run_together([task(prompt, 500) for prompt in prompts])
    assert (beside.ending, bad.ending) == ("error", "error")
    assert script.decode(bad.tokens) == "so far so good " * 5
    assert (script.decode(waiting.tokens), waiting.ending) == ("fine", "stop")
    assert engine.run([1]).ending == "stop"


def test_short_prompts_that_arrive_beside_a_running_job_all_start_in_one_step(engine, script, noise):
    script.say(noise(400), delay=0.02)
    first = engine.submit(task(noise(10)))
    engine.next(first)
    others = [engine.submit(task(noise(10))) for _ in range(4)]
    for job in others:
        engine.next(job)
    assert script.batches[-1] == 5
    assert len(script.batches) <= 3  # one job, perhaps those that had arrived by the next step, and all five
    for job in (first, *others):
        job.cancel()
