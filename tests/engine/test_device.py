"""The choice between GPU and CPU, on machines that the tests make up."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

from app.engine import device
from app.engine.errors import EngineError


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def build(driver=True, cuda="13.2", reachable=True, capability=(8, 9), kernels="", compiler=False):
        """`kernels` is the source of the prebuilt extension, or None if there is none."""
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setenv("PATH", "")
        monkeypatch.setattr(device, "has_nvidia_driver", lambda: driver)
        monkeypatch.setattr(device, "_has_compiler", lambda: compiler)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.version, "hip", None)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(driver and cuda and reachable))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Made-up GPU")
        if kernels is None:
            monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
        else:
            (tmp_path / "exllamav3_ext.py").write_text(kernels)
            monkeypatch.syspath_prepend(tmp_path)

    yield build
    sys.modules.pop("exllamav3_ext", None)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [({}, True), ({"driver": False}, False), ({"driver": False, "cuda": None}, False)],
)
def test_a_gpu_is_used_if_there_is_one(machine, parts, expected):
    machine(**parts)
    assert device.use_gpu() is expected


def test_a_first_build_is_announced_and_can_find_ninja(machine, caplog):
    machine(kernels=None, compiler=True)
    assert device.use_gpu()
    assert "compiles" in caplog.text
    assert sysconfig.get_path("scripts") in os.environ["PATH"]


@pytest.mark.parametrize("value", ["", "-1"])
def test_hiding_the_gpus_asks_for_the_cpu(machine, monkeypatch, value):
    machine(cuda=None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert not device.use_gpu()


@pytest.mark.parametrize(
    ("parts", "problem", "remedy"),
    [
        ({"cuda": None}, "built without CUDA", "torch==2.13.0+cu132"),
        ({"reachable": False}, "cannot reach it", "CUDA 13 or later"),
        ({"capability": (6, 1)}, "Made-up GPU is older", "newer GPU"),
        ({"kernels": None}, "no compiler", "/v1.7.4/exllamav3-1.7.4+cu132.torch2.13.0-cp3"),
        ({"kernels": "raise ImportError('undefined symbol')"}, "undefined symbol", "torch==2.13.0+cu132"),
    ],
)
def test_an_unusable_gpu_is_an_error_with_its_remedy(machine, parts, problem, remedy):
    machine(**parts)
    with pytest.raises(EngineError, match=problem) as caught:
        device.use_gpu()
    assert remedy in caught.value.reason
    assert 'CUDA_VISIBLE_DEVICES=""' in caught.value.reason


def test_the_run_script_installs_the_builds_that_the_errors_name():
    assert f"TORCH={device.TORCH}\nCUDA={device.CUDA}\n" in (Path(__file__).parents[2] / "run").read_text()
