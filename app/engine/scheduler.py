"""Drives ExLlamaV3's generator: admits and cancels jobs between steps, and outlives a step that fails."""

import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path

import numpy as np
from exllamav3.tokenizer.mm_embedding import FIRST_MM_EMBEDDING_INDEX
from exllamav3.util import cuda_sync_active
from llguidance import LLMatcher
from numpy.typing import NDArray

from app.engine.drafting import DraftingGenerator
from app.engine.errors import EngineError, describe
from app.engine.generation import Generation
from app.engine.images import Embeddings
from app.engine.loaded import Loaded
from app.engine.masks import Masks
from app.engine.prefill import IdlePrefills
from app.engine.protocol import Prefill, Progress, Ready, Task
from app.engine.steering import Steerer

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self.ready = Ready(loaded.device, loaded.sizes.context, loaded.sizes.cache, sees=loaded.vision is not None)
        self.embeddings = Embeddings(loaded)
        self.generator = DraftingGenerator(loaded)
        self._jobs: dict[int, Generation] = {}
        self._ended: list[Progress] = []
        self._masks = Masks(Path(loaded.model.config.directory), loaded.tokenizer.config.eos_token_id_list)
        self._compiling: dict[int, tuple[Task, Future[LLMatcher]]] = {}
        self._prefills = IdlePrefills(self.embeddings)
        loaded.tokenizer.get_id_to_piece_list(True)  # or the first token waits for it

    @property
    def idle(self) -> bool:
        return not self._jobs and not self._compiling

    @property
    def has_work(self) -> bool:
        return not self.idle or bool(self._prefills) or self.generator.has_idle_work()

    def start(self, number: int, task: Task) -> None:
        self._prefills.give_way()
        if task.steering:
            self._compiling[number] = task, self._masks.compile(task.steering.grammar)
        else:
            self.admit(number, task, None)

    def admit(self, number: int, task: Task, grammar: Future[LLMatcher] | None) -> None:
        try:
            prompt = self._checked(task.prompt, task.max_tokens, task.images)
            steerer = Steerer(task, self.loaded.tokenizer, self._masks, grammar.result()) if grammar else None
            embeddings = self.embeddings.named(task.images)
            job = Generation.create(number, task, prompt, embeddings, self.loaded.tokenizer, steerer)
            self.generator.enqueue(job)
        except Exception as error:
            self._ended.append(Progress(number, [], 0, ending="error", error=describe(error)))
        else:
            self._jobs[number] = job

    def cancel(self, number: int) -> None:
        self._compiling.pop(number, None)
        if job := self._jobs.pop(number, None):
            try:
                self.generator.cancel(job)  # saves a checkpoint and may defragment, so it can fail too
            except Exception as error:
                self._recover(error)

    def prefill_when_idle(self, prefill: Prefill) -> None:
        with suppress(EngineError):  # the request that brings this prompt will be told
            self._checked(prefill.prompt, 0, prefill.images)
            self._prefills.add(prefill)

    def read_ahead(self) -> Prefill | None:
        """One step of an idle prefill. Returns it if that was its last."""
        return self._prefills.step(self.generator)

    def step(self) -> list[Progress]:
        """Run one forward pass, and tell what has happened since the last."""
        if self._compiling:
            self._admit_compiled()
        elif self._prefills and not self._jobs and not self._ended:
            self.read_ahead()
        elif not self._jobs:
            self.generator.idle_work()  # writes pages to the disk tier
        try:
            results = self.generator.iterate() if self._jobs else []
        except Exception as error:
            self._recover(error)
        else:
            for result in results:
                if result["stage"] == "error":
                    log.error("A job failed", exc_info=result["error"])
                    self._fail(result["job"], result["error"])
        reports, self._ended = self._ended, []
        reports += [job.report() for job in self._jobs.values() if job.has_news]
        for progress in reports:
            if progress.ending:
                self._jobs.pop(progress.job, None)
        return reports

    def _admit_compiled(self) -> None:
        grammars = [grammar for _, grammar in self._compiling.values()]
        done, _ = wait(grammars, timeout=0 if self._jobs else 0.002, return_when=FIRST_COMPLETED)
        for number, (task, grammar) in list(self._compiling.items()):
            if grammar in done:
                del self._compiling[number]
                self.admit(number, task, grammar)

    def _checked(self, prompt: Sequence[int], max_tokens: int, images: Sequence[str]) -> NDArray[np.int64]:
        """ExLlamaV3 checks neither of these, and an unknown token can take the CUDA context down with it."""
        if len(prompt) + max_tokens > self.ready.context_size:
            raise EngineError(
                f"{len(prompt)} prompt tokens and {max_tokens} new ones do not fit the context "
                f"of {self.ready.context_size}."
            )
        if not prompt:
            raise EngineError("The prompt is empty.")
        tokens = np.asarray(prompt, np.int64)
        text = tokens[tokens < FIRST_MM_EMBEDDING_INDEX] if images else tokens
        if text.min(initial=0) < 0 or text.max(initial=0) >= self.loaded.model.config.vocab_size:
            raise EngineError("The prompt holds a token that is not in the model's vocabulary.")
        return tokens

    def _fail(self, job: Generation, error: Exception) -> None:
        progress = self._jobs.pop(job.number).report()
        progress.ending, progress.error = "error", describe(error)
        self._ended.append(progress)

    def _recover(self, error: Exception) -> None:
        """Fail the jobs that had begun, and give those still waiting to a generator with sound pages."""
        log.error("The generator failed", exc_info=error)
        cuda_sync_active()  # raises if the CUDA context is lost, which only a new process can mend
        waiting = [job for job in self.generator.pending_jobs if not job.written]
        if len(waiting) == len(self._jobs):  # then it was one of them, and would be again
            waiting = []
        for job in list(self._jobs.values()):
            if job not in waiting:
                self._fail(job, error)
        self._jobs.clear()
        if disk := self.generator.disk_page_cache:
            disk.abort()  # or closing would save pages that may be unsound
        self.generator.close()
        self.generator = DraftingGenerator(self.loaded)
        for job in waiting:
            self.start(job.number, job.task)
