"""The scripted model. It caches token ids in place of keys and values, and only ever sets logits."""

import ctypes
import os
import time
from dataclasses import replace

import torch

from app.engine.cpu.paged import AnyConfig, PagedModel, Pages, rows_of
from app.engine.scheduler import Scheduler
from app.engine.sizing import Footprint, choose_sizes
from tests.scripted.script import Script
from tests.scripted.states import STATES
from tests.scripted.vision import ScriptedVision

# Far enough apart that sampling at temperature 2 follows the script, and a logit bias of 100 overrules it.
SCRIPTED_LOGIT = 90.0
STOP_LOGIT = 45.0


class ScriptedModel(PagedModel):
    """The nth token it wants is the rule's nth, even if the ones before were overruled."""

    scheduler = None

    def prefill(self, input_ids, params):
        jobs = self.scheduler.generator.active_jobs
        self.jobs = [job for job in jobs if job.sequences[0].block_index_tensor is params["block_table"]]
        if not self.jobs:  # an idle prefill
            rows_of(input_ids, params)[0].extend(self.pages.tensors[0], input_ids[0])
            return
        if self.jobs[0].rule.fails_in == "prefill":
            raise RuntimeError("scripted failure")
        if self.jobs[0].rule.fails_in == "hang":
            ctypes.pythonapi.sleep(3600)  # holding the GIL, as a stuck kernel launch does
        for token in input_ids[input_ids >= self.config.vocab_size].tolist():
            if not any(each.first_index <= token < each.last_index for each in params["indexed_embeddings"]):
                raise RuntimeError("an image's id came without its embedding")
        super().prefill(input_ids, params)

    def forward(self, input_ids, params):
        self.jobs = [job for job in self.scheduler.generator.active_jobs if job.is_prefill_done()]
        self.scheduler.note_batch(len(self.jobs))
        if any(job.rule.fails_in == "decode" and job.written >= len(job.rule.tokens) for job in self.jobs):
            raise RuntimeError("scripted failure")
        return super().forward(input_ids, params)

    def compute(self, input_ids, rows, keep):
        if delay := max(job.rule.delay for job in self.jobs):
            time.sleep(delay)
        stop = self.config.eos_token_id
        logits = torch.zeros(len(rows), keep, self.config.vocab_size)
        scores = logits.numpy()
        scores[:, :, stop] = STOP_LOGIT
        for index, (job, row) in enumerate(zip(self.jobs, rows, strict=True)):
            history = row.extend(self.pages.tensors[0], input_ids[index])
            if not history[: row.start].equal(job.sequences[0].sequence_ids.torch()[0, : row.start]):
                raise RuntimeError("the pages hold another sequence's tokens")
            for place in range(keep):
                written = row.end - keep + 1 + place - len(job.task.prompt)
                token = job.rule.tokens[written] if 0 <= written < len(job.rule.tokens) else stop
                scores[index, place, token] = SCRIPTED_LOGIT
        return logits


class RecurrentScriptedModel(ScriptedModel):
    """Also keeps a state for each job, and raises unless it is that of the tokens in the job's pages."""

    def __init__(self, config, state):
        super().__init__(config)
        self.caps["recurrent_states"] = True
        self.recurrent_state_cls = state
        self.slots = {}

    def prefill(self, input_ids, params):
        self.advance(input_ids, params)
        super().prefill(input_ids, params)

    def forward(self, input_ids, params):
        self.advance(input_ids, params)
        return super().forward(input_ids, params)

    def advance(self, input_ids, params):
        from exllamav3.cache.recurrent_util import advance_recurrent_states  # only once the shim is in place

        cached = self.pages.tensors[0].flatten()
        for state, row, tokens in zip(params["recurrent_states"], rows_of(input_ids, params), input_ids, strict=True):
            state.take_in(cached[row.slots][: row.start], tokens)
        advance_recurrent_states(input_ids, params, self)


class ScriptedScheduler(Scheduler):
    """Gives each job its rule, and records what the engine was asked to do."""

    def __init__(self, folder, settings):
        self.script = Script(folder)
        self.script.record("engines", os.getpid())
        self.batch = 0
        config = AnyConfig(folder)
        state = config.config_dict.get("scripted_state")
        model = RecurrentScriptedModel(config, STATES[state]) if state else ScriptedModel(config)
        model.scheduler = self
        sizes = choose_sizes(settings, model.config.max_position_embeddings, Footprint(page=1), 1 << 30)
        loaded = model.attach(Pages(sizes.allocated, [()], torch.long), sizes, settings.drafting)
        sees = settings.vision and config.config_dict.get("vision_config")
        super().__init__(replace(loaded, vision=ScriptedVision(self.script) if sees else None))

    def admit(self, number, task, grammar):
        if self.idle:
            self.batch = 0
        self.script.record("prompts", list(task.prompt))
        self.script.record("samplings", task.sampling)
        super().admit(number, task, grammar)
        if job := self._jobs.get(number):
            job.rule = self.script.rule_for(list(task.prompt))

    def cancel(self, number):
        job = self._jobs.get(number)
        super().cancel(number)
        if job:
            self.script.record("cancelled", list(job.task.prompt))

    def step(self):
        # A draft could carry a job past the token at which it is to fail.
        failing = any(job.rule.fails_in for job in self._jobs.values())
        self.generator.longest_draft = 0 if failing else self.loaded.longest_draft
        return super().step()

    def read_ahead(self):
        if prefill := super().read_ahead():
            self.script.record("prefilled", prefill.prompt)

    def note_batch(self, size):
        if size != self.batch:
            self.batch = size
            self.script.record("batches", size)
