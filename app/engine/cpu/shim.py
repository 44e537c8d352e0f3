"""Imports ExLlamaV3 with stand-ins for its CUDA extension, for Triton and for pinned memory."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import MagicMock

import torch

from app.engine.cpu import kernels

TRITON_MODULES = ("triton", "triton.language", "triton.language.extra", "triton.language.extra.libdevice")


class Extension:
    """Has the kernels that the generator needs. The library names many others as it is imported."""

    def __init__(self) -> None:
        vars(self).update({name: getattr(kernels, name) for name in kernels.__all__})

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(f"ExLlamaV3's {name} needs a GPU.")

        return missing


def install() -> None:
    sys.modules["exllamav3.ext"] = _module("exllamav3.ext", exllamav3_ext=Extension())
    with mock_triton():
        importlib.import_module("exllamav3")
    vars(sys.modules["exllamav3.generator.sampler.custom"])["fused_sampler_enable"] = False
    # Sampling a whole draft ahead saves a GPU its round trips. Here it would only sample what is then rejected.
    vars(sys.modules["exllamav3.generator.generator"])["_NO_BATCH_READBACK"] = True

    stream = SimpleNamespace(synchronize=lambda: None)
    replacements = {
        "empty": partial(_unpinned, torch.empty),
        "zeros": partial(_unpinned, torch.zeros),
        "cuda": SimpleNamespace(current_stream=lambda device: stream),
    }
    for name in ("exllamav3.generator.generator", "exllamav3.generator.job"):
        vars(sys.modules[name])["torch"] = _module("torch", **vars(torch) | replacements)


@contextmanager
def mock_triton() -> Iterator[None]:
    """Lets the library define its Triton kernels. Left in place, the mock would mislead torch."""
    real = {name: sys.modules.pop(name) for name in TRITON_MODULES if name in sys.modules}
    sys.modules.update(dict.fromkeys(TRITON_MODULES, MagicMock(__version__="3.6.0")))
    try:
        yield
    finally:
        for name in TRITON_MODULES:
            del sys.modules[name]
        sys.modules.update(real)


def _module(name: str, /, **members: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _unpinned(make: Callable[..., torch.Tensor], *args: Any, pin_memory: bool = False, **kwargs: Any) -> torch.Tensor:
    return make(*args, **kwargs)
