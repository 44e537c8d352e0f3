"""A server in a process of its own, as users run it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

SCRIPTED = ["-m", "tests.scripted.serve"]
PONDER = ["-c", "from app.cli import main; main()"]


@contextmanager
def serving(arguments, home, **environment):
    """Gives the process, once it has said where it listens, with `url` and `greeting` set on it."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PONDER_HOME": str(home)} | environment
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        cwd=Path(__file__).parents[1],
    ) as process:
        try:
            process.greeting = "".join(process.stdout.readline() for _ in range(5))
            assert process.greeting, process.stderr.read()
            process.url = re.search(r"http://\S+/v1", process.greeting)[0]
            yield process
        finally:
            process.kill()
