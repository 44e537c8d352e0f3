"""`./run bench`: runs the measures, and prints their figures as one Markdown table."""

import signal
import subprocess
import tempfile
import time
import traceback
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import click
from huggingface_hub.utils import disable_progress_bars

from tests.bench import machine, models
from tests.bench.arena import Arena
from tests.bench.contestants import ROOT
from tests.bench.figures import HEADING
from tests.bench.measures import ALL, USUAL


@click.command(epilog="\b\n" + "\n".join(f"{name:<11} {run.__doc__.splitlines()[0]}" for name, run in ALL.items()))
@click.argument("measures", nargs=-1, type=click.Choice(ALL), metavar="[MEASURE]...")
@click.option(
    "--peer",
    "peers",
    type=(str, str),
    multiple=True,
    metavar="NAME SERVER",
    help="A command with {model} and {port} in it, or URL[,PID]. Goals are held against the first peer.",
)
@click.option("--rounds", type=click.IntRange(min=1), help="In place of each measure's own number.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="A folder for the models and logs.")
@click.option("--prepare", is_flag=True, help="Only write the models to the --keep folder, for a peer to load.")
def main(measures, peers, rounds, keep, prepare):
    """Measure Ponder beside its baselines and any OpenAI-compatible peers."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the servers would be left running
    disable_progress_bars()
    with (
        nullcontext(keep) if keep else tempfile.TemporaryDirectory() as directory,
        Arena(Path(directory).resolve(), peers, rounds) as arena,
    ):
        if prepare:
            for kind in models.CONTEXTS:
                print(arena.folder(kind).path)
            return
        print(f"{_setting()}\n\n{HEADING}", flush=True)
        succeeded = [_report(name, arena) for name in measures or USUAL]
    raise SystemExit(not all(succeeded))


def _setting():
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], capture_output=True, text=True, cwd=ROOT)
    return (
        f"Ponder {commit.stdout.strip() or version('ponder')}, ExLlamaV3 {version('exllamav3')}, "
        f"torch {version('torch')}, on {machine.hardware()}. Template: {models.TEMPLATE.name}."
    )


def _report(name, arena):
    """One measure's failure does not cost the others' figures."""
    began = time.monotonic()
    try:
        for figure in ALL[name](arena):
            print(figure.row, flush=True)
    except Exception:
        traceback.print_exc()
        print(f"| {name} | **failed** | | | | |", flush=True)
        return False
    click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
    return True


if __name__ == "__main__":
    main(prog_name="./run bench")
