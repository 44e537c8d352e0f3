"""A model that writes what a test tells it to, under ExLlamaV3's real generator.

folder = make_model(tmp_path, template, added_tokens=["<think>", "</think>"])
engine = await Engine.start(folder, EngineSettings(), worker=WORKER)
Script(folder).say("<think>Hm.</think>Four.", when="2 + 2")

With `state="linear"` or `state="window"`, the generator takes it for a recurrent model.
"""

from tests.scripted.folder import make_model
from tests.scripted.script import Script

WORKER = "tests.scripted.worker"

__all__ = ["WORKER", "Script", "make_model"]
