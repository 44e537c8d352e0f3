"""Runs a client as a process of its own, which sees none of the user's settings, keys or proxies."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
# `./run test-clients` installs both.
PYTHON = HERE.parents[1] / ".venv/clients/bin/python"
CODEX = HERE / "node_modules/.bin/codex"

CONTEXT = 98304  # the scripted tokenizer takes a token for every character or two
TIMEOUT_SECONDS = 120


def launch(command, home, cwd=None, **variables):
    """The JSON lines that the command printed."""
    return [json.loads(line) for line in output_of(command, home, cwd, **variables).split("\n") if line]


def output_of(command, home, cwd=None, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1", **variables}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, cwd=cwd or home, env=environment, start_new_session=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            # npm's `codex` is a wrapper, whose children would outlive it.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, output + errors
    return output
