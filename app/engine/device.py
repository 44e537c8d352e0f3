"""Examines the GPU and what it takes to use it. One that is there but cannot be used is an error, with its remedy."""

import importlib
import importlib.metadata
import importlib.util
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from app.engine import building
from app.engine.errors import EngineError

# Upstream's prebuilt kernels are for one torch and one CUDA. `run` installs the same pair.
TORCH = "2.13.0"
CUDA = "cu132"
OLDEST_GPU = (7, 5)


class Finding(NamedTuple):
    subject: str
    state: str
    remedy: str = ""  # only of a fault


def use_gpu() -> bool:
    """If so, the kernels are ready by now."""
    if is_hidden() or not has_gpu():
        return False
    if fault := next((finding for finding in examine() if finding.remedy), None):
        raise EngineError(
            f"This machine has a GPU, but {fault.state}. {fault.remedy}\n"
            'To run on the CPU instead, set CUDA_VISIBLE_DEVICES="" (on Windows, -1).'
        )
    if not _is_prebuilt():
        building.build_kernels()
    return True


def is_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def has_gpu() -> bool:
    return torch.cuda.is_available() or has_nvidia_driver()


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None or Path("/dev/nvidiactl").exists()


def examine() -> Iterator[Finding]:
    """For a machine with a GPU."""
    name = f"torch {torch.__version__}"
    if torch.cuda.is_available():
        yield Finding("torch", str(torch.__version__))
        yield from map(_examine_gpu, range(torch.cuda.device_count()))
    elif torch.version.cuda is None:
        yield Finding("torch", f"{name} was built without CUDA", reinstall())
    else:
        yield Finding(
            "torch",
            f"{name} cannot reach it",
            f"Check that nvidia-smi lists the GPU and shows CUDA {torch.version.cuda.split('.')[0]} or later; "
            "if not, update the driver. Check CUDA_VISIBLE_DEVICES too, if it is set.",
        )
    yield _examine_kernels()


def reinstall() -> str:
    if torch.version.hip:
        return "Install the +rocm wheel for this torch from ExLlamaV3's releases on GitHub."
    pip = f'"{sys.executable}" -m pip install'
    if not any(importlib.metadata.distributions(name="pip")):
        pip = f'uv pip install --python "{sys.executable}"'
    return (
        "Install a matching torch and ExLlamaV3:\n"
        f"  {pip} torch=={TORCH}+{CUDA} --index-url https://download.pytorch.org/whl/{CUDA}\n"
        f"  {pip} {_wheel_url()}"
    )


def _wheel_url() -> str:
    version = importlib.metadata.version("exllamav3").partition("+")[0]
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    system = "win_amd64" if sys.platform == "win32" else f"linux_{platform.machine()}"
    return (
        f"https://github.com/turboderp-org/exllamav3/releases/download/v{version}/"
        f"exllamav3-{version}+{CUDA}.torch{TORCH}-{python}-{python}-{system}.whl"
    )


def _examine_gpu(index: int) -> Finding:
    name, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    if torch.version.hip is None and capability < OLDEST_GPU:
        remedy = "If there is a newer GPU, name it in CUDA_VISIBLE_DEVICES."
        return Finding(f"GPU {index}", f"the {name} is older than ExLlamaV3's compute capability 7.5", remedy)
    return Finding(f"GPU {index}", f"{name}, compute capability {capability[0]}.{capability[1]}")


def _examine_kernels() -> Finding:
    if _is_prebuilt():
        try:
            importlib.import_module(building.EXTENSION)
        except ImportError as error:
            state = f"ExLlamaV3's kernels do not load with torch {torch.__version__} ({error})"
            return Finding("kernels", state, reinstall())
        return Finding("kernels", "prebuilt")
    if not building.compiler():
        return Finding("kernels", "ExLlamaV3 has no prebuilt kernels here, and no compiler for them", reinstall())
    return Finding("kernels", "compiled here" if building.is_built() else "the first start compiles them, for minutes")


def _is_prebuilt() -> bool:
    return importlib.util.find_spec(building.EXTENSION) is not None
