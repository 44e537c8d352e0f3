"""Decides between GPU and CPU. A GPU that is there but cannot be used is an error, with its remedy."""

import importlib
import importlib.metadata
import importlib.util
import logging
import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path

import torch

from app.engine.errors import EngineError

# Upstream's prebuilt kernels are for one torch and one CUDA. `run` installs the same pair.
TORCH = "2.13.0"
CUDA = "cu132"
OLDEST_GPU = (7, 5)

log = logging.getLogger(__name__)


def use_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if torch.cuda.is_available():
        _check_age()
        _check_kernels()
        return True
    if not has_nvidia_driver():
        return False
    if torch.version.cuda is None:
        raise _unusable(f"torch {torch.__version__} was built without CUDA", _reinstall())
    raise _unusable(
        f"torch {torch.__version__} cannot reach it",
        f"Check that nvidia-smi lists the GPU and shows CUDA {torch.version.cuda.split('.')[0]} or later; "
        "if not, update the driver. Check CUDA_VISIBLE_DEVICES too, if it is set.",
    )


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None or Path("/dev/nvidiactl").exists()


def wheel_url() -> str:
    version = importlib.metadata.version("exllamav3").partition("+")[0]
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    system = "win_amd64" if sys.platform == "win32" else f"linux_{platform.machine()}"
    return (
        f"https://github.com/turboderp-org/exllamav3/releases/download/v{version}/"
        f"exllamav3-{version}+{CUDA}.torch{TORCH}-{python}-{python}-{system}.whl"
    )


def _check_age() -> None:
    for index in range(torch.cuda.device_count()):
        if torch.version.hip is None and torch.cuda.get_device_capability(index) < OLDEST_GPU:
            raise _unusable(
                f"the {torch.cuda.get_device_name(index)} is older than ExLlamaV3's compute capability 7.5",
                "If there is a newer GPU, name it in CUDA_VISIBLE_DEVICES.",
            )


def _check_kernels() -> None:
    if importlib.util.find_spec("exllamav3_ext"):
        try:
            importlib.import_module("exllamav3_ext")
        except ImportError as error:
            problem = f"ExLlamaV3's kernels do not load with torch {torch.__version__} ({error})"
            raise _unusable(problem, _reinstall()) from error
    elif _has_compiler():
        # torch looks for ninja on the PATH, which lacks this environment unless it was activated.
        os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
        log.warning("ExLlamaV3 has no prebuilt kernels here. The first start compiles them, for minutes.")
    else:
        raise _unusable("ExLlamaV3 has no prebuilt kernels here, and no compiler for them", _reinstall())


def _has_compiler() -> bool:
    from torch.utils.cpp_extension import CUDA_HOME, ROCM_HOME

    home, compiler = (ROCM_HOME, "hipcc") if torch.version.hip else (CUDA_HOME, "nvcc")
    if home is None or not shutil.which(compiler, path=Path(home, "bin")):
        return False
    # On Windows the library looks for Visual Studio by itself.
    return sys.platform == "win32" or shutil.which(os.environ.get("CXX", "c++")) is not None


def _reinstall() -> str:
    if torch.version.hip:
        return "Install the +rocm wheel for this torch from ExLlamaV3's releases on GitHub."
    pip = f'"{sys.executable}" -m pip install'
    if not importlib.util.find_spec("pip"):
        pip = f'uv pip install --python "{sys.executable}"'
    return (
        "Install a matching torch and ExLlamaV3:\n"
        f"  {pip} torch=={TORCH}+{CUDA} --index-url https://download.pytorch.org/whl/{CUDA}\n"
        f"  {pip} {wheel_url()}"
    )


def _unusable(problem: str, remedy: str) -> EngineError:
    return EngineError(
        f"This machine has a GPU, but {problem}. {remedy}\n"
        'To run on the CPU instead, set CUDA_VISIBLE_DEVICES="" (on Windows, -1).'
    )
