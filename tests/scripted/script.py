"""What a test and the scripted model tell each other, through files in the model's folder."""

import time
from functools import cached_property
from pathlib import Path

import msgspec
from tokenizers import Tokenizer

EDGE = 7  # the token on either side of an image


class Rule(msgspec.Struct):
    when: str
    tokens: list[int]
    delay: float = 0
    fails_in: str = ""  # "prefill", "hang", or "decode" once the tokens are written


class Script:
    def __init__(self, folder):
        self.folder = Path(folder)

    @cached_property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.folder / "tokenizer.json"))

    def encode(self, text):
        return self.tokenizer.encode(text).ids

    def decode(self, tokens):
        return self.tokenizer.decode(tokens, skip_special_tokens=False)

    def say(self, text, when="", delay=0):
        """Write `text` (or a list of token ids), then stop. Each forward pass takes `delay` seconds."""
        self.record("rules", Rule(when, self._tokens(text), delay))

    def fail(self, when="", after="", in_prefill=False):
        """Write `after`, then raise from the forward pass, which fails the whole batch. A prefill runs
        for one job alone, and not at all if the prompt is cached."""
        self.record("rules", Rule(when, self._tokens(after), fails_in="prefill" if in_prefill else "decode"))

    def hang(self, when=""):
        """Never return from the prefill."""
        self.record("rules", Rule(when, [], fails_in="hang"))

    def clear(self):
        """Forget the rules and all that was seen. The engine's prefix cache stays."""
        for path in self.folder.glob("*.jsonl"):
            path.unlink()

    @property
    def prompts(self):
        """The token ids of each prompt that the engine received, newest last."""
        return self._read("prompts", list[int])

    @property
    def samplings(self):
        """The sampling options that came with each of `prompts`."""
        return self._read("samplings", dict)

    @property
    def engines(self):
        """The process id of each engine that began to load."""
        return self._read("engines", int)

    @property
    def images(self):
        """The size and the first pixel of each image that was embedded."""
        return self._read("images", tuple[tuple[int, int], tuple[int, int, int]])

    @property
    def cancelled(self):
        """The prompts of the jobs that were cancelled before their end."""
        return self._read("cancelled", list[int])

    @property
    def prefilled(self):
        """The prompts whose idle prefill has finished, whether or not all of them fitted."""
        return self._read("prefilled", list[int])

    @property
    def batches(self):
        """How many jobs were decoded together, each time that changed within a busy spell."""
        return self._read("batches", int)

    def wait_for_cancel(self, timeout=20):
        """Block until a job has been cancelled, and return `cancelled`."""
        _wait(lambda: self.cancelled, timeout, "No job was cancelled.")
        return self.cancelled

    def wait_for_prefill(self, count=1, timeout=20):
        """Block until `count` idle prefills have finished, and return `prefilled`."""
        _wait(lambda: len(self.prefilled) >= count, timeout, "Too few idle prefills finished.")
        return self.prefilled

    def rule_for(self, prompt):
        """The rule whose `when` starts latest in the prompt, or the newest of them. Without one: silence."""
        text = self.decode(prompt)
        rules = [rule for rule in reversed(self._read("rules", Rule)) if rule.when in text]
        # An empty `when` is found at the start, so that any other match wins over it.
        return max(rules, key=lambda rule: text.rfind(rule.when) if rule.when else -1, default=Rule("", []))

    def record(self, name, value):
        with (self.folder / f"{name}.jsonl").open("ab") as file:
            file.write(msgspec.json.encode(value) + b"\n")

    def _tokens(self, text):
        return self.encode(text) if isinstance(text, str) else text

    def _read(self, name, kind):
        try:
            *lines, _unfinished = (self.folder / f"{name}.jsonl").read_bytes().split(b"\n")
        except FileNotFoundError:
            return []
        return [msgspec.json.decode(line, type=kind) for line in lines]


def _wait(condition, timeout, complaint):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(complaint)
        time.sleep(0.005)
