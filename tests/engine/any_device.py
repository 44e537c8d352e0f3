"""What the engine does with real weights on any device. The CPU tests and the GPU tests both run these.

A subclass sets `tolerance`, in nats, and has the fixtures `model` (a `RandomModel`) and `engine`.
"""

import math
from collections import Counter

import pytest

from app.engine.protocol import Odds
from tests.engine.driver import task
from tests.engine.random_model import prompt_of


def endless(model, prompt, max_tokens=12, **options):
    """A task with logprobs that never draws the stop token."""
    return task(prompt, max_tokens, top_logprobs=5, logit_bias={model.stop: -100}, **options)


class AnyDevice:
    tolerance: float
    resumes_within_a_page = True

    @pytest.mark.parametrize("length", [1, 40, 256, 257, 2300])
    def test_logits_are_those_of_transformers(self, model, engine, length):
        prompt = prompt_of(length, seed=length)
        model.check(prompt, engine.finish(engine.submit(endless(model, prompt))), self.tolerance)

    def test_the_comparison_notices_a_wrong_page(self, model, engine):
        prompt = prompt_of(600, seed="right")
        result = engine.finish(engine.submit(endless(model, prompt)))
        with pytest.raises(AssertionError):
            model.check(prompt_of(256, seed="wrong") + prompt[256:], result, self.tolerance)

    def test_a_batch_leaves_each_job_its_own_logits(self, model, engine):
        prompts = [prompt_of(5 + 83 * index, seed=index) for index in range(8)]
        results = engine.run_together([endless(model, prompt, 24) for prompt in prompts])
        for prompt, result in zip(prompts, results, strict=True):
            model.check(prompt, result, self.tolerance)

    def test_a_cached_prefix_gives_the_same_logits(self, model, engine):
        shared = prompt_of(600, seed="shared")
        first = engine.finish(engine.submit(endless(model, [*shared, 1, 2, 3])))
        second = engine.finish(engine.submit(endless(model, [*shared, 4, 5, 6])))
        assert (first.cached, second.cached) == (0, 600 if self.resumes_within_a_page else 512)
        model.check([*shared, 4, 5, 6], second, self.tolerance)

    def test_logits_stay_right_across_a_requeue(self, model, engine):
        prompt = prompt_of(250, seed="long")
        result = engine.finish(engine.submit(endless(model, prompt, 560, temperature=1, seed=1)))
        assert (len(result.tokens), result.cached) == (560, 0)
        model.check(prompt, result, self.tolerance)

    def test_logits_stay_right_through_accepted_and_rejected_drafts(self, model, engine):
        prompt = prompt_of(200, seed="drafts")
        repetitive = task(prompt, 200, 0.5, seed=1, top_logprobs=5, logit_bias={3: 30, 4: 30})
        model.check(prompt, engine.finish(engine.submit(repetitive)), self.tolerance)

    def test_a_cancel_leaves_its_neighbour_unharmed(self, model, engine):
        prompt = prompt_of(300, seed="stays")
        leaving = engine.submit(endless(model, prompt_of(300, seed="leaves"), 3000))
        engine.next(leaving)
        staying = engine.submit(endless(model, prompt, 40))
        leaving.cancel()
        model.check(prompt, engine.finish(staying), self.tolerance)

    def test_logprobs_are_taken_before_temperature(self, model, engine):
        prompt = prompt_of(20, seed="warm")
        result = engine.finish(engine.submit(task(prompt, 1, temperature=0.1, seed=1, top_logprobs=5)))
        model.check(prompt, result, self.tolerance)

    def test_a_seed_repeats_a_sample_and_another_changes_it(self, model, engine):
        def sample(seed):
            return engine.finish(engine.submit(endless(model, [7], 16, temperature=1, seed=seed))).tokens

        seeds = [0, 1, -1, 2**63 - 1, -(2**63)]
        samples = [sample(seed) for seed in seeds]
        assert [sample(seed) for seed in seeds] == samples
        assert len({tuple(tokens) for tokens in samples}) == len(seeds)

    @pytest.mark.parametrize(
        ("options", "ranks"),
        [
            ({"temperature": 0}, 1),
            ({"temperature": 1e-45}, 1),
            ({"temperature": 1, "top_p": 0}, 1),
            ({"temperature": 1, "top_p": 1e-300}, 1),
            ({"temperature": 1, "top_k": 1}, 1),
            ({"temperature": 1, "min_p": 1}, 1),
            ({"temperature": 1, "top_k": 3}, 3),
        ],
    )
    def test_truncation_keeps_only_the_likeliest_tokens(self, model, engine, options, ranks):
        result = engine.finish(engine.submit(endless(model, [7], 24, seed=1, **options)))
        assert len(result.odds) == 24
        for odds in result.odds:
            allowed = [value for token, value in odds.top if token != model.stop]
            assert odds.logprob >= allowed[ranks - 1]

    @pytest.mark.parametrize("top_k", [-1, 0, 2**31 - 1])
    def test_top_k_can_be_off(self, model, engine, top_k):
        result = engine.finish(engine.submit(endless(model, [7], 24, temperature=1, seed=1, top_k=top_k)))
        assert any(odds.logprob < odds.top[-1][1] for odds in result.odds)

    def test_samples_follow_the_biased_distribution(self, model, engine):
        logprobs = model.logprobs([7], [0])[0].tolist()
        bias = {1: 50 - logprobs[1], 2: 50 - logprobs[2] + math.log(3)}
        tasks = [task([7], 1, temperature=1, seed=seed, logit_bias=bias) for seed in range(400)]
        counts = Counter(result.tokens[0] for result in engine.run_together(tasks))
        assert set(counts) == {1, 2}
        assert 260 < counts[2] < 340

    def test_a_stop_token_ends_the_job_and_is_left_out(self, model, engine):
        result = engine.run([7], logit_bias={model.stop: 100}, top_logprobs=0)
        assert (result.tokens, result.odds, result.ending) == ([], [], "stop")

    def test_no_top_logprobs_still_gives_the_chosen_one(self, model, engine):
        result = engine.run([7], max_tokens=1, logit_bias={5: 100}, top_logprobs=0)
        expected = pytest.approx(float(model.logprobs([7], [5])[0, 5]), abs=self.tolerance)
        assert result.odds == [Odds(expected, [])]

    @pytest.mark.parametrize(("presence", "frequency"), [(2, 0), (0, 2), (-1, 1.5)])
    def test_presence_and_frequency_count_the_output_alone(self, model, engine, presence, frequency):
        prompt = list(range(0, 500, 2))
        job = endless(model, prompt, 80, presence_penalty=presence, frequency_penalty=frequency)
        tokens = engine.finish(engine.submit(job)).tokens
        assert len(tokens) == 80
        for place, scores in enumerate(model.logprobs(prompt, tokens).clone()):
            scores[model.stop] = -math.inf
            for token, count in Counter(tokens[:place]).items():
                scores[token] -= presence + frequency * count
            assert scores.max() - scores[tokens[place]] <= 2 * self.tolerance

    def test_a_repetition_penalty_counts_the_prompt_too(self, model, engine):
        prompt = list(range(0, 500, 2))
        tokens = engine.finish(engine.submit(endless(model, prompt, 30, repetition_penalty=100))).tokens
        assert len(set(tokens) - set(prompt)) == 30

    def test_a_token_outside_the_vocabulary_fails_that_job_alone(self, model, engine):
        bad, good = engine.run_together([task([1, 10**6]), endless(model, [1, 2])])
        assert bad.ending == "error"
        assert "vocabulary" in bad.error
        model.check([1, 2], good, self.tolerance)
