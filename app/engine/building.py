"""Where no prebuilt wheel is installed, importing ExLlamaV3 compiles its kernels. This does so out loud."""

import importlib
import logging
import os
import shutil
import sys
import sysconfig
import threading
from importlib.metadata import version
from pathlib import Path

import platformdirs
import torch
from filelock import FileLock

EXTENSION = "exllamav3_ext"
REPORT_SECONDS = 30

log = logging.getLogger(__name__)


def compiler() -> str | None:
    """The path of nvcc or hipcc, if there is a C++ compiler too."""
    from torch.utils.cpp_extension import CUDA_HOME, ROCM_HOME  # slow to import

    home, name = (ROCM_HOME, "hipcc") if torch.version.hip else (CUDA_HOME, "nvcc")
    # On Windows the library looks for Visual Studio by itself.
    has_cxx = sys.platform == "win32" or shutil.which(os.environ.get("CXX", "c++"))
    return shutil.which(name, path=Path(home, "bin")) if home and has_cxx else None


def is_built() -> bool:
    return any((_root() / EXTENSION / f"{EXTENSION}.{suffix}").exists() for suffix in ("so", "pyd"))


def build_kernels() -> None:
    folder, done = _root() / EXTENSION, threading.Event()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder.parent)
    # torch looks for ninja on the PATH, which lacks this environment unless it was activated.
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    if not is_built():
        log.warning(
            "ExLlamaV3 has no prebuilt kernels here, so Ponder compiles them, once, into %s. That takes about an "
            "hour of one core. `ponder doctor` shows how to install prebuilt ones instead.",
            folder,
        )
    threading.Thread(target=_report, args=(folder, done), daemon=True).start()
    try:
        with FileLock(folder / "ponder.lock"):
            (folder / "lock").unlink(missing_ok=True)  # torch's own outlives a build that was killed, and blocks all
            importlib.import_module("exllamav3")
    finally:
        done.set()


def _root() -> Path:
    build = f"{version('exllamav3')}-{torch.__version__}-{sys.implementation.cache_tag}"
    return Path(os.environ.get("TORCH_EXTENSIONS_DIR") or platformdirs.user_cache_path("ponder", False) / build)


def _report(folder: Path, done: threading.Event) -> None:
    while not done.wait(REPORT_SECONDS):
        log.warning("Compiling the kernels: %d of about 210 files are done.", len(list(folder.glob("*.o"))))
