"""Gives a measure its folders and contestants, each started when first needed, and interleaves its rounds."""

import itertools
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

from tests.bench import models
from tests.bench.contestants import Decoder, Server, running, serving

# Not a module of this package, which would bring pytest into the process whose memory is measured.
PONDER = [
    sys.executable,
    "-c",
    "import sys; from app.cli.serve import serve; "
    "serve(sys.argv[1], None, {'server': {'port': int(sys.argv[2])}}, 'tests.bench.processes.worker')",
    "{model}",
    "{port}",
]
FLOOR = [sys.executable, "-m", "tests.bench.processes.floor", "{port}"]


class Arena(ExitStack):
    def __init__(self, directory, peers=(), rounds=None, scale=1):
        super().__init__()
        self.directory = directory
        self.addresses = dict(peers)  # of the peers, by name: a command or a URL
        self._rounds, self._scale = rounds, scale
        self._made = {}
        self._numbers = itertools.count()

    def size(self, full):
        return max(round(full * self._scale), 1)

    def interleave(self, rounds, contestants, trial, once=()):
        """Each contestant's results. The order turns round every time, so that a drift favours nobody.

        Those in `once` play only the first round, unless a number of rounds was asked for.
        """
        results = {contestant: [] for contestant in contestants}
        for number in range(self._rounds or rounds):
            for contestant in reversed(results) if number % 2 else results:
                if not number or self._rounds or contestant not in once:
                    results[contestant].append(trial(contestant))
        return results

    def folder(self, kind):
        return self._once(kind, lambda: models.make(kind, self.directory / kind))

    def ponder(self, kind):
        return self._once(("ponder", kind), lambda: self.enter_context(self.fresh_ponder(self.folder(kind))))

    def fresh_ponder(self, folder):
        home = {"PONDER_HOME": str(self.directory / f"home-{next(self._numbers)}"), "PONDER_API_KEYS": ""}
        return serving("Ponder", PONDER, folder, self._log("Ponder"), home)

    def peers(self, kind):
        return [self._peer(name, kind) for name in self.addresses]

    def rival(self, kind):
        """The first peer, against which the goals are set, or None."""
        return next((self._peer(name, kind) for name in self.addresses), None)

    def floor(self):
        return self._serve("bare Litestar", FLOOR, "instant")

    def decoder(self, kind, dtype=None, on_cpu=False):
        """The bare generator, or with a dtype transformers' `generate`."""
        name = f"transformers, {dtype}" if dtype else "bare generator"
        command = [sys.executable, "-m", "tests.bench.processes.decoder", self.folder(kind).path]
        command += [dtype] if dtype else []
        environment = {"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}

        def start():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = self.enter_context(running(command, self._log(name), environment, **pipes))
            decoder = Decoder(name, process)
            decoder.decode([[1, 2, 3]], 2)  # waits for the load, which would disturb another contestant's round
            return decoder

        return self._once((name, kind, on_cpu), start)

    def _peer(self, name, kind):
        if address := re.fullmatch(r"(https?://\S+?)/?(?:,(\d+))?", self.addresses[name]):
            pid = address[2] and int(address[2])
            return self._once((name, kind), lambda: Server(name, address[1], self.folder(kind), pid))
        return self._serve(name, shlex.split(self.addresses[name]), kind)

    def _serve(self, name, command, kind):
        server = serving(name, command, self.folder(kind), self._log(name))
        return self._once((name, kind), lambda: self.enter_context(server))

    def _log(self, name):
        return self.directory / (re.sub(r"\W+", "-", name) + ".log")

    def _once(self, key, make):
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]
