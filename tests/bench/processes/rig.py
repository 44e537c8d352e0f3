"""Makes ExLlamaV3's generator follow the script, and meters it. It knows nothing of the server around it.

A peer calls `install` in its engine's process, once the library is imported.
"""

import functools
import mmap
import os
import time

from exllamav3 import Generator, Job
from tokenizers import Tokenizer

from tests.bench.script import METER, Script, meter_file

WINNING_LOGIT = 1000.0
CUE_TOKENS = 48


class Part:
    """One job's way through its line."""

    def __init__(self, tokens, prompt_length):
        self._tokens, self._start = tokens, prompt_length
        self._length = self._ahead = 0

    def wanted(self, length):
        # The library may sample a whole draft window before it accepts any of it, so that the length stands still.
        self._ahead = self._ahead + 1 if length == self._length else 0
        self._length = length
        return self._tokens[min(length + self._ahead - self._start, len(self._tokens) - 1)]


class Meter:
    """Sums the CPU time of the calls that it wraps, in a file that is mapped into memory."""

    def __init__(self, file):
        file.write_bytes(bytes(METER.size))
        with file.open("r+b") as opened:
            self._memory = mmap.mmap(opened.fileno(), 0)
        self._seconds, self._steps, self._inside = 0.0, 0, False

    def wrap(self, function, steps=0):
        @functools.wraps(function)
        def metered(*args, **kwargs):
            if self._inside:
                return function(*args, **kwargs)
            self._inside, began = True, time.thread_time()
            try:
                return function(*args, **kwargs)
            finally:
                self._inside = False
                self._steps += steps
                self._seconds += time.thread_time() - began
                METER.pack_into(self._memory, 0, self._seconds, self._steps)

        return metered


def install(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    enqueue, receive_logits = Generator.enqueue, Job.receive_logits

    def cast(generator, job):
        script, prompt = Script.read(folder), job.sequences[0].input_ids.torch()[0]
        ending = tokenizer.decode(prompt[-CUE_TOKENS:].tolist())
        line = next((tokens for cue, tokens in script.lines.items() if cue in ending), None)
        job.part = line and Part([*line, generator.tokenizer.eos_token_id], len(prompt))
        generator.model.pace = script.pace
        return enqueue(generator, job)

    def overrule(job, logits):
        if job.part:
            logits[0, 0, job.part.wanted(len(job.sequences[0].sequence_ids))] = WINNING_LOGIT
        return receive_logits(job, logits)

    meter = Meter(meter_file(folder, os.getpid()))
    Job.receive_logits = overrule
    Job.__init__ = meter.wrap(Job.__init__)
    Generator.enqueue = meter.wrap(cast)
    Generator.cancel = meter.wrap(Generator.cancel)
    Generator.iterate = meter.wrap(Generator.iterate, steps=1)
