"""The choice between GPU and CPU, on machines that the tests make up."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

from app.cli import main
from app.engine import building, device
from app.engine.errors import EngineError
from tests.server import until


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def build(driver=True, cuda="13.2", reachable=True, capability=(8, 9), kernels="", compiler=False):
        """`kernels` is the source of the prebuilt extension, or None if there is none."""
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setenv("PATH", "")
        monkeypatch.setattr(device, "has_nvidia_driver", lambda: driver)
        monkeypatch.setattr(building, "compiler", lambda: "nvcc" if compiler else None)
        monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "built"))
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


def test_a_first_build_says_how_far_it_is_and_no_killed_one_blocks_it(machine, caplog, monkeypatch, tmp_path):
    def compile(module):
        assert not (folder / "lock").exists()
        assert sysconfig.get_path("scripts") in os.environ["PATH"]
        (folder / "add.cuda.o").touch()
        until(lambda: "1 of about" in caplog.text)
        (folder / "exllamav3_ext.so").touch()

    machine(kernels=None, compiler=True)
    (folder := tmp_path / "built" / "exllamav3_ext").mkdir(parents=True)
    (folder / "lock").touch()
    monkeypatch.setattr(building, "importlib", SimpleNamespace(import_module=compile))
    monkeypatch.setattr(building, "REPORT_SECONDS", 0.01)
    assert device.use_gpu() and device.use_gpu()
    assert caplog.text.count("compiles them") == 1


@pytest.mark.parametrize(
    ("parts", "code", "texts"),
    [
        ({}, 0, ["Made-up GPU, compute capability 8.9", "prebuilt", "Models run on the GPU."]),
        ({"driver": False, "cuda": None}, 0, ["There is no GPU", "torch==2.13.0+cu132"]),
        ({"kernels": None, "compiler": True}, 0, ["first start compiles", "nvcc", "exllamav3-1.7.4+cu132"]),
        ({"kernels": None, "cuda": None}, 1, ["FAULT torch", "FAULT kernels", "exllamav3-1.7.4+cu132"]),
    ],
)
def test_the_doctor_names_each_fault_and_gives_its_command_once(machine, parts, code, texts):
    machine(**parts)
    result = CliRunner().invoke(main, ["doctor"])
    assert (result.exit_code, [text for text in texts if text not in result.output]) == (code, [])
    assert result.output.count(".whl") <= 1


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
