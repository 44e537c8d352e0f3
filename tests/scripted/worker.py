"""The engine's process, with the scripted model in place of a real one."""

import os

from app.engine.worker import serve


def load(folder, settings):
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from tests.scripted.model import ScriptedScheduler

    return ScriptedScheduler(folder, settings)


if __name__ == "__main__":
    serve(load)
