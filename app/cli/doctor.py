"""`ponder doctor`: what the GPU path needs, what of it is there, and how to mend the rest."""

import platform
import subprocess
import textwrap

import click
import torch

from app.engine import building, device
from app.engine.device import Finding


def doctor() -> bool:
    """Returns whether models can be served, on a GPU if there is one."""
    findings = [Finding("Python", f"{platform.python_version()} on {platform.system()}"), Finding("driver", _driver())]
    uses_gpu = device.has_gpu() and not device.is_hidden()
    findings += device.examine() if uses_gpu else [Finding("torch", str(torch.__version__))]
    findings.append(Finding("compiler", f"{building.compiler() or 'none'}; needed only without prebuilt kernels"))
    for subject, state, remedy in findings:
        mark = click.style("FAULT", fg="red", bold=True) if remedy else " " * 5
        click.echo(f"{mark} {subject:<9} {state}")

    remedies = dict.fromkeys(finding.remedy for finding in findings if finding.remedy)
    if remedies:
        click.echo("\n" + "\n\n".join(remedies))
    elif not uses_gpu:
        why = "CUDA_VISIBLE_DEVICES hides every GPU" if device.is_hidden() else "There is no GPU"
        click.echo(
            f"\n{why}, so models run on the CPU. For an NVIDIA GPU:\n{textwrap.indent(device.reinstall(), '  ')}"
        )
    elif Finding("kernels", "prebuilt") in findings:
        click.echo("\nModels run on the GPU.")
    else:
        click.echo(f"\nModels run on the GPU. To do without compiling:\n{textwrap.indent(device.reinstall(), '  ')}")
    return not remedies


def _driver() -> str:
    try:
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except FileNotFoundError:
        return "no nvidia-smi"
    except subprocess.TimeoutExpired:
        return "nvidia-smi does not answer"
    return (answer.stdout or answer.stderr).strip().partition("\n")[0]
