"""The things that are measured: a server behind a URL, and a decoding loop behind a pipe."""

import json
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.bench import machine
from tests.bench.client import CHAT, Client
from tests.bench.script import read_meter

ROOT = Path(__file__).resolve().parents[2]
START_SECONDS = 900  # a first start on a GPU may compile kernels


class Usage(NamedTuple):
    """CPU seconds of a server's processes, the part of them inside ExLlamaV3's generator, and its steps."""

    total: float
    engine: float
    steps: int

    @property
    def serving(self):
        return self.total - self.engine

    def __sub__(self, earlier):
        return Usage(*(now - then for now, then in zip(self, earlier, strict=True)))


class Server:
    def __init__(self, name, url, folder, pid=None):
        self.name, self.url, self.folder, self.pid = name, url, folder, pid
        self._pids = machine.family(pid) if pid else []

    def connect(self):
        return Client(self.url, self.folder.path.name)

    def post(self, body, path=CHAT, **options):
        with self.connect() as client:
            return client.post(path, body, **options)

    def post_together(self, bodies, path=CHAT):
        """The replies, and the seconds from the first request to the last byte."""
        with ThreadPoolExecutor(len(bodies)) as pool:
            replies = list(pool.map(lambda body: self.post(body, path), bodies))
        return replies, max(reply.arrivals[-1] for reply in replies) - min(reply.sent for reply in replies)

    def usage(self):
        if not self._pids:
            return Usage(float("nan"), 0, 0)
        seconds, steps = zip(*(read_meter(self.folder.path, pid) for pid in self._pids), strict=True)
        return Usage(sum(map(machine.cpu_seconds, self._pids)), sum(seconds), sum(steps))

    def rest(self, quiet=0.05, at_most=10):
        """Waits until the server has done nothing for `quiet` seconds, or for the whole time if that is unknown."""
        deadline = time.monotonic() + at_most
        while (left := deadline - time.monotonic()) > 0:
            before = self.usage()
            time.sleep(min(quiet, left))
            if (self.usage() - before).total < 0.05 * quiet:
                return


class Decoder:
    def __init__(self, name, process):
        self.name, self._process = name, process

    def decode(self, prompts, limit, may_stop=True):
        """The tokens written, and the seconds taken."""
        order = {"prompts": prompts, "limit": limit, "may_stop": may_stop}
        print(json.dumps(order), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{self.name} has ended.")
        return json.loads(answer)


@contextmanager
def running(command, log, environment=None, **streams):
    """In a process group of its own, so that whatever it starts ends with it."""
    with (
        log.open("a") as file,
        subprocess.Popen(
            command,
            **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | streams,
            text=True,
            cwd=ROOT,
            env=os.environ | (environment or {}),
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serving(name, command, folder, log, environment=None):
    """Runs a command in which {model} and {port} stand for the folder and a free port, until it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [word.replace("{model}", str(folder.path)).replace("{port}", str(port)) for word in command]
    url, deadline = f"http://127.0.0.1:{port}/v1", time.monotonic() + START_SECONDS
    with running(command, log, environment) as process:
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield Server(name, url, folder, process.pid)


def _answers(url):
    with Client(url, "") as client:
        return client.answers()
