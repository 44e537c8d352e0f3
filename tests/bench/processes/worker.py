"""Ponder's engine process with the rig installed, and the same loading for a baseline or a peer."""

import os
from unittest.mock import patch

from app.engine import worker


def is_instant(folder):
    return (folder / "instant").exists()


def load_model(folder, settings):
    """The model, cache and tokenizer as Ponder loads them, with nothing of its scheduler."""
    from app.engine.device import use_gpu

    if is_instant(folder):
        from tests.bench.processes.instant import load_model
    elif use_gpu():
        from app.engine.gpu import load_model
    else:
        from app.engine.cpu.loader import load_model
    from tests.bench.processes import rig

    rig.install(folder)
    return load_model(folder, settings)


def load(folder, settings):
    if is_instant(folder):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with patch("app.engine.cpu.loader.load_model", load_model):
            return worker.load(folder, settings)
    scheduler = worker.load(folder, settings)
    from tests.bench.processes import rig

    rig.install(folder)
    return scheduler


if __name__ == "__main__":
    worker.serve(load)
