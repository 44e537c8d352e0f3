"""One task as an ExLlamaV3 job, which notes each token the moment it is accepted.

The library's own results would not do. They hold tokens back while a character is unfinished and lose them
if the job then fails, name the cached tokens only at the end, and give probabilities that underflow to zero.
"""

from typing import Any, Self

import torch
from exllamav3 import Job, Tokenizer

from app.engine.protocol import Odds, Progress, Task
from app.engine.sampling import TaskSampler
from app.engine.sizing import PAGE
from app.engine.steering import Steerer

# A job reserves pages for this many tokens at a time, then queues again at the front. Without a limit it
# would reserve its whole `max_tokens`, and jobs that may fill the context would run one by one.
RESERVED_TOKENS = 512

LOWEST_LOGPROB = -9999.0  # JSON has no -inf


class Generation(Job):
    number: int
    task: Task
    steerer: Steerer | None
    written: int
    _cached: int
    _tokens: list[int]
    _odds: list[Odds]

    @classmethod
    def create(cls, number: int, task: Task, tokenizer: Tokenizer, steerer: Steerer | None) -> Self:
        # Not __init__, which the library calls again with its own arguments at every requeue.
        job = cls(
            input_ids=torch.tensor([task.prompt]),
            max_new_tokens=task.max_tokens,
            max_rq_tokens=RESERVED_TOKENS,
            sampler=TaskSampler(task, tokenizer.actual_vocab_size),
            seed=None if task.seed is None else task.seed % 2**64,  # `random` would drop the sign
            stop_conditions=[*tokenizer.config.eos_token_id_list, *task.stop_tokens],
            cache_salt=task.cache_salt,
            filters=[steerer] if steerer else [],
        )
        job.number, job.task, job.steerer = number, task, steerer
        job.written = job._cached = 0
        job._tokens, job._odds = [], []
        return job

    @property
    def has_news(self) -> bool:
        return bool(self._tokens)

    def report(self) -> Progress:
        """What was written since the last report."""
        progress = Progress(self.number, self._tokens, self._cached, self._odds)
        self._tokens, self._odds = [], []
        return progress

    def receive_logits(self, logits: torch.Tensor) -> Any:
        self.sampler.penalize_last(self.written)
        # Temperature divides float32 logits in place, and the odds are those of the raw ones.
        return super().receive_logits(logits if self.task.top_logprobs is None else logits.clone())

    def receive_sample(self, logits: torch.Tensor, next_token: torch.Tensor, *rest: Any) -> Any:
        if not self.written:  # after a requeue these would count the job's own output
            self._cached = self.cached_pages * PAGE + self.cached_tokens
        token = int(next_token)
        if token not in self.stop_tokens:
            if self.task.top_logprobs is not None:
                known = logits[0, 0, : self.generator.tokenizer.actual_vocab_size]
                self._odds.append(_odds(known, token, self.task.top_logprobs))
            self._tokens.append(token)
            self.written += 1
        return super().receive_sample(logits, next_token, *rest)


def _odds(logits: torch.Tensor, token: int, count: int) -> Odds:
    logprobs = logits.float().log_softmax(-1).nan_to_num(LOWEST_LOGPROB).clamp(min=LOWEST_LOGPROB)
    values, ids = logprobs.topk(min(count, len(logprobs)))
    return Odds(float(logprobs[token]), list(zip(ids.tolist(), values.tolist(), strict=True)))
