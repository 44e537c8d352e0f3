"""Ponder as users install it, outside the checkout, with the real starter.

Each environment borrows the dependencies from this one, since torch alone would take gigabytes. It gets Ponder itself
only from the installer.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import httpx
import pytest

from tests.manual import ROOT
from tests.process import serving

BIN = Path(sys.executable).parent


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository of the files as they are now, and a wheel built from it."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder / "dist", folder)
    return {"git": f"git+{folder.as_uri()}", "wheel": next(folder.glob("dist/*.whl"))}


@pytest.fixture(scope="module")
def borrowed(tmp_path_factory):
    """The packages of an environment that has all of this one's but Ponder."""
    run(sys.executable, "-m", "venv", "--upgrade-deps", folder := tmp_path_factory.mktemp("borrowed"))
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not (packages / path.name).exists() and not re.search("ponder|^pip-", path.name):
            (packages / path.name).symlink_to(path)
    return packages


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["uv", "pipx"])
def test_an_installed_ponder_serves_the_starter_and_its_pages(sources, borrowed, tmp_path, installer, source):
    places = dict.fromkeys(("UV_TOOL_DIR", "PIPX_HOME", "PIPX_MAN_DIR"), tmp_path / "tools")
    places |= dict.fromkeys(("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR"), tmp_path / "bin")
    environment = os.environ | {name: str(path) for name, path in places.items()} | {"UV_SYSTEM_CERTS": "1"}
    environment["PIPX_SHARED_LIBS"] = str(borrowed.parents[2])
    needs = [each.name for each in distributions(path=[str(borrowed)])]
    (excluded := tmp_path / "excluded.txt").write_text("\n".join(needs))
    command = {
        "uv": [BIN / "uv", "tool", "install", "--python", sys.executable, "--excludes", excluded],
        "pipx": [BIN / "pipx", "install", "--python", sys.executable, "--backend=pip"],
    }[installer]
    run(*command, sources[source], env=environment, cwd=tmp_path)
    (packages,) = (path.parent for path in tmp_path.glob("tools/**/site-packages/reasoning"))
    (packages / "borrowed.pth").write_text(str(borrowed))
    found = run(packages.parents[2] / "bin/python", "-c", "import app; print(app.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(packages)

    with serving(["serve", "--port", 0], tmp_path / "home", program=tmp_path / "bin/ponder", cwd=tmp_path) as server:
        body = {"input": "What is the capital of France?", "temperature": 0}
        response = httpx.post(f"{server.url}/responses", json=body, timeout=120).json()
        assert [item["type"] for item in response["output"]] == ["reasoning", "message"]
        assert "Paris" in response["output"][1]["content"][0]["text"]
        assert httpx.get(f"{server.url}/responses/{response['id']}").json() == response
        for page in ("", "static/playground.js", "static/style.css", "docs"):
            assert httpx.get(f"{server.root}/{page}").status_code == 200
