"""Reads prompts that may come later into the prefix cache, while the engine has nothing else to do.

Such a job never enters the generator's queue, which would reserve pages for an output and evict others to get them.
"""

import logging
from collections import deque

import torch
from exllamav3 import Generator, Job, MMEmbedding
from exllamav3.util import cuda_sync_active

from app.engine.images import Embeddings
from app.engine.protocol import Prefill
from app.engine.replay import ReplayingJob
from app.engine.sizing import PAGE

log = logging.getLogger(__name__)

WAITING = 4  # older guesses than these are forgotten


class IdlePrefills:
    """Works on the newest prompt, a page at a time: the least that ExLlamaV3 reads in one pass."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._waiting: deque[Prefill] = deque(maxlen=WAITING)
        self._job: Job | None = None  # of the newest

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, prefill: Prefill) -> None:
        self._release()  # what it has read stays cached, so it loses nothing by waiting
        self._waiting.append(prefill)

    def give_way(self) -> None:
        """Drop the prompt that is being read, and leave its pages in the cache."""
        if self._job:
            self._waiting.pop()
            self._release()

    @torch.inference_mode()
    def step(self, generator: Generator) -> Prefill | None:
        """Read one more page. Returns a prompt once all of it that fits is cached."""
        prefill = self._waiting.pop()
        try:
            if not self._job:
                self._job = _job_for_free_pages(generator, prefill, self._embeddings.named(prefill.images))
                self._job.allocate_pages()
            self._job.prefill([], PAGE)
            self._job.pipeline_flush()
            cuda_sync_active()  # or many pages would queue up on the GPU, ahead of the next request
        except Exception:
            log.exception("Reading a prompt ahead failed")
            self._release()
            return None
        if self._job.is_prefill_done():
            self._release()
            return prefill
        self._waiting.append(prefill)
        return None

    @torch.inference_mode()
    def _release(self) -> None:
        job, self._job = self._job, None
        if job:
            try:
                job.commit_recurrent_checkpoint()
            except Exception:
                log.exception("Saving the state of a prompt that was read ahead failed")
            job.deallocate_pages()


def _job_for_free_pages(generator: Generator, prefill: Prefill, embeddings: list[MMEmbedding]) -> Job:
    """A job for as much of the prompt as the pages that hold it already and the empty ones can take."""

    def job_for(prompt: list[int]) -> Job:
        # A prefill leaves the last token to the first decoding step, so it gets one to leave.
        ids = torch.tensor([[*prompt, 0]])
        job = ReplayingJob(input_ids=ids, max_new_tokens=1, cache_salt=prefill.cache_salt, embeddings=embeddings)
        job.prepare_for_queue(generator, serial_number=-1)
        job.sequences[0].new_unique_pages = 1 if len(prompt) % PAGE else 0
        return job

    prompt = prefill.prompt
    if generator.target_recurrent:  # nothing resumes from within a page
        prompt = prompt[: len(prompt) // PAGE * PAGE]
    job = job_for(prompt)
    hashes, pages = job.sequences[0].page_hashes, generator.pagetable.unreferenced_pages
    own = set(hashes)
    free = sum(page.kv_position == 0 and key not in own for key, page in pages.items())
    missing = [index for index, key in enumerate(hashes) if key not in pages]
    if len(prompt) % PAGE:
        missing.append(len(hashes))
    if len(missing) <= free:
        return job
    return job_for(prompt[: missing[free] * PAGE])
