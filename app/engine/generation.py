"""One task as an ExLlamaV3 job, which notes each token the moment it is accepted.

The library's own results would not do. They hold tokens back while a character is unfinished and lose them
if the job then fails, name the cached tokens only at the end, and give probabilities that underflow to zero.
So this job makes none, and spends no time on decoding text that the server decodes anyway.
"""

from typing import Any, Self

import numpy as np
import torch
from exllamav3 import Generator, MMEmbedding, Tokenizer
from numpy.typing import NDArray

from app.engine.drafter import Drafter
from app.engine.protocol import Ending, Odds, Progress, Task
from app.engine.replay import ReplayingJob
from app.engine.sampling import TaskSampler
from app.engine.sizing import PAGE, pages_for
from app.engine.steering import Steerer

# A job reserves pages for this many tokens at a time, then queues again at the front. Without a limit it
# would reserve its whole `max_tokens`, and jobs that may fill the context would run one by one.
RESERVED_TOKENS = 512

LOWEST_LOGPROB = -9999.0  # JSON has no -inf


class Generation(ReplayingJob):
    number: int
    task: Task
    steerer: Steerer | None
    drafter: Drafter
    written: int
    ending: Ending | None
    max_rq_tokens: int
    _cached: int
    _tokens: list[int]
    _odds: list[Odds]

    @classmethod
    def create(
        cls,
        number: int,
        task: Task,
        prompt: NDArray[np.int64],
        embeddings: list[MMEmbedding],
        tokenizer: Tokenizer,
        steerer: Steerer | None,
    ) -> Self:
        # Not __init__, which the library calls again with its own arguments at every requeue.
        job = cls(
            input_ids=torch.from_numpy(prompt)[None],
            max_new_tokens=task.max_tokens,
            max_rq_tokens=RESERVED_TOKENS,
            sampler=TaskSampler(task, tokenizer.actual_vocab_size),
            seed=None if task.seed is None else task.seed % 2**64,  # `random` would drop the sign
            stop_conditions=[*tokenizer.config.eos_token_id_list, *task.stop_tokens],
            cache_salt=task.cache_salt,
            filters=[steerer] if steerer else [],
            embeddings=embeddings,
        )
        job.number, job.task, job.steerer = number, task, steerer
        text = np.where(prompt < tokenizer.config.vocab_size, prompt, 0) if embeddings else prompt  # draft no image
        job.drafter = Drafter(text, task.max_tokens, steerer)
        job.written = job._cached = 0
        job.ending = None
        job._tokens, job._odds = [], []
        return job

    @property
    def has_news(self) -> bool:
        return bool(self._tokens or self.ending)

    @property
    def room(self) -> int:
        """For how many drafted tokens the job's pages have space."""
        (sequence,) = self.sequences
        return int(len(sequence.allocated_pages) * PAGE - sequence.kv_position - 1)

    def report(self) -> Progress:
        """What was written since the last report."""
        progress = Progress(self.number, self._tokens, self._cached, self._odds, self.ending)
        if self.ending and self.steerer and self.steerer.error:
            progress.ending, progress.error = "error", self.steerer.error
        self._tokens, self._odds = [], []
        return progress

    def prepare_for_queue(self, generator: Generator, serial_number: int, rq: bool = False) -> None:
        """For a recurrent model the library reserves up to its next regular checkpoint, as far as 6,144 tokens on,
        so few jobs would run together. A requeue saves a checkpoint at any page's edge. That is a large copy, so
        the reservation grows with the output until it is the library's."""
        super().prepare_for_queue(generator, serial_number, rq)
        (sequence,) = self.sequences
        length = len(sequence.input_ids)
        edge = pages_for(length - 1 + self.rq_margin + max(RESERVED_TOKENS, self.written)) * PAGE
        if edge - length < self.max_rq_tokens:
            self.max_rq_tokens = edge - length
            sequence.new_unique_pages = pages_for(edge + self.rq_headroom) - len(sequence.page_hashes)

    def is_prefill_done(self) -> bool:
        """The generator asks several times in a step, and its own answer allows for many sequences."""
        (sequence,) = self.sequences
        return bool(sequence.kv_position == sequence.sequence_ids.seq_len - 1)

    def receive_logits(self, logits: torch.Tensor) -> Any:
        self.sampler.penalize_last(self.written)
        # Temperature divides float32 logits in place, and the odds are those of the raw ones.
        return super().receive_logits(logits if self.task.top_logprobs is None else logits.clone())

    def receive_sample(
        self, logits: torch.Tensor, next_token: torch.Tensor, *unused: Any
    ) -> tuple[bool, torch.Tensor, bool]:
        """Accept a token. Returns whether the job has ended, the token, and whether the job must queue again."""
        next_token = next_token.cpu()
        token = int(next_token.item())
        if not self.written:  # after a requeue these would count the job's own output
            self._cached = self.cached_pages * PAGE + self.cached_tokens
        self._extend(next_token)
        if token in self.stop_tokens:
            self.ending = "stop"
        else:
            self._write(token, logits)
            if self.new_tokens >= self.max_new_tokens:
                self.ending = "length"
        ended = self.ending is not None
        return ended, next_token, not ended and self.requeue_due()

    def deallocate_pages(self) -> None:
        """A job that ends within a draft would leave the rest of it in its pages. The part past a page's edge
        is linked to no page before it, so the library would take it for the start of a cached prompt."""
        (sequence,) = self.sequences
        if self.ending:
            last, used = divmod(sequence.kv_position, PAGE)
            for page in sequence.allocated_pages[last:]:
                page.kv_position, used = used, 0
        super().deallocate_pages()

    def _extend(self, token: torch.Tensor) -> None:
        (sequence,) = self.sequences
        self.new_tokens += 1
        sequence.sequence_ids.append(token)
        sequence.kv_position += 1
        if not sequence.kv_position % PAGE:
            self.hash_completed_page(sequence, sequence.kv_position // PAGE - 1)

    def _write(self, token: int, logits: torch.Tensor) -> None:
        if self.task.top_logprobs is not None:
            known = logits[0, 0, : self.generator.tokenizer.actual_vocab_size]
            self._odds.append(_odds(known, token, self.task.top_logprobs))
        self._tokens.append(token)
        self.written += 1
        if self.steerer:
            self.steerer.feed(token)
        if self.generator.longest_draft:
            self.drafter.append(token)


def _odds(logits: torch.Tensor, token: int, count: int) -> Odds:
    logprobs = logits.float().log_softmax(-1).nan_to_num(LOWEST_LOGPROB).clamp(min=LOWEST_LOGPROB)
    values, ids = logprobs.topk(min(count, len(logprobs)))
    return Odds(float(logprobs[token]), list(zip(ids.tolist(), values.tolist(), strict=True)))
