"""A server in a process of its own, as users run it."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

SCRIPTED = ["-m", "tests.scripted.serve"]
PONDER = ["-c", "from app.cli import main; main()"]


@contextmanager
def starting(arguments, home, program=sys.executable, cwd=Path(__file__).parents[1], **environment):
    """Gives the process, with `log` set on it: a function that reads its stderr so far."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PONDER_HOME": str(home)} | environment
    command = [program, *map(str, arguments)]
    with (
        tempfile.NamedTemporaryFile("a") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment, cwd=cwd) as process,
    ):
        try:
            process.log = Path(log.name).read_text
            yield process
        finally:
            process.kill()


def greeted(process):
    """Waits until it has said where it listens, and sets `greeting`, `url` and `root` on it."""
    process.greeting = ""
    while "curl" not in process.greeting:
        line = process.stdout.readline()
        assert line, process.log()
        process.greeting += line
    process.url = re.search(r"http://\S+/v1", process.greeting)[0]
    process.root = process.url.removesuffix("/v1")
    return process


@contextmanager
def serving(arguments, home, **options):
    with starting(arguments, home, **options) as process:
        yield greeted(process)
