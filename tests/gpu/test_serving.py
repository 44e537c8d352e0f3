"""The whole server on a GPU."""

import json
import os
from contextlib import closing

import httpx

from tests.bench.guarantees import completed
from tests.bench.machine import family
from tests.gpu.test_vision import noise
from tests.images import data_url
from tests.process import PONDER, serving
from tests.server import Server


def test_grammars_and_budgets_hold_under_the_fused_sampler(dense, tmp_path):
    with closing(Server(dense.folder, tmp_path)) as server:
        assert completed(server, 64) > 48


def test_models_swap_and_an_image_is_read_once(dense, hybrid, tmp_path):
    def ask(model, content):
        body = {"model": model, "input": [{"role": "user", "content": content}], "max_output_tokens": 8}
        return httpx.post(f"{server.url}/responses", json=body, timeout=300).raise_for_status().json()["usage"]

    template = {"file": str(dense.template)}
    for name, model in {"dense": dense, "hybrid": hybrid}.items():
        settings = {"parameters": {"model": str(model.folder)}, "template": template}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(settings))
    image = [{"type": "input_image", "image_url": data_url(noise(640, 640, 0))}]
    gpus = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0")}
    with serving([*PONDER, "serve", tmp_path, "--port", 0], tmp_path / "home", **gpus) as server:
        assert ask("dense", image)["input_tokens"] < 100
        before = set(family(server.pid))
        usages = [ask("hybrid", image) for _ in range(2)]
        assert before & set(family(server.pid)) == {server.pid}
    assert usages[0]["input_tokens"] > 402
    assert [usage["input_tokens_details"]["cached_tokens"] for usage in usages] == [0, 256]
