"""The model folders that every contestant serves.

plain     SmolLM2-135M as it is published
agent     the same weights, with Qwen's tags in the tokenizer and Qwen3.5's template
          On a GPU, for which SmolLM2 is far too small, random EXL3 weights in the shape of Qwen3-8B
instant   that tokenizer and template without weights: a forward pass costs nothing
"""

import json
import shutil
from functools import cached_property
from pathlib import Path

from jinja2.sandbox import SandboxedEnvironment
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from app.models.locate import locate
from tests import corpus
from tests.bench import machine
from tests.bench.script import Script

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
FIRST_SPARE = 3  # SmolLM2's chat never uses the control tokens from here to 16, so the weights need no new rows
CONTEXTS = {"plain": 8192, "agent": 8192, "instant": 262144}

QWEN = corpus.SHARED / "templates" / "qwen3.5.jinja"
TEMPLATE = QWEN if QWEN.is_file() else corpus.OWN_FILES["tagged"]


class Folder:
    def __init__(self, path):
        self.path = Path(path)

    @cached_property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.path / "tokenizer.json"))

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def say(self, text, pace=0, cued=None):
        """Scripts every job from now on, but for those that a cue picks out. Gives the number of tokens."""
        lines = {cue: self.encode(line) for cue, line in ((cued or {}) | {"": text}).items()}
        Script(lines, pace).write(self.path)
        return len(lines[""])

    def render(self, messages, tools=None):
        environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        environment.filters["tojson"] = json.dumps
        template = environment.from_string(_read(self.path / "tokenizer_config.json")["chat_template"])
        return template.render(messages=messages, tools=tools, add_generation_prompt=True)


def make(kind, path, template=TEMPLATE, vocabulary=None, context=None):
    is_large = kind == "agent" and machine.gpus()
    source = locate(SMALL, None, {}, weights=kind != "instant" and not is_large).path
    config, tokenizer, settings = (
        _read(source / f"{name}.json") for name in ("config", "tokenizer", "tokenizer_config")
    )
    if kind != "plain":
        _add_tags(tokenizer)
        settings = {key: settings[key] for key in ("bos_token", "eos_token")} | {"add_bos_token": False}
        settings["chat_template"] = template.read_text(encoding="utf-8")
    if vocabulary:
        _resize(tokenizer["model"], vocabulary)
        config["vocab_size"] = vocabulary
    config["max_position_embeddings"] = context or CONTEXTS[kind]

    path.mkdir(parents=True, exist_ok=True)
    weights = path / "model.safetensors"
    if kind == "instant":
        (path / "instant").touch()
        save_file({}, weights)
    elif is_large:
        from tests.bench import weights as large  # brings torch

        config |= large.CONFIG
        if not weights.exists():
            large.write(weights, config["vocab_size"])
    elif not weights.exists():
        weights.symlink_to((source / weights.name).resolve())
    shutil.copyfile(source / "generation_config.json", path / "generation_config.json")
    for name, content in {"config": config, "tokenizer": tokenizer, "tokenizer_config": settings}.items():
        (path / f"{name}.json").write_text(json.dumps(content), encoding="utf-8")
    Script().write(path)
    return Folder(path)


def _add_tags(tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    for token, tag in zip(tokenizer["added_tokens"][FIRST_SPARE:], TAGS, strict=False):
        vocabulary[tag] = vocabulary.pop(token["content"])
        token.update(content=tag, special=False)


def _resize(model, size):
    kept = {piece: id for piece, id in model["vocab"].items() if id < size}
    model["vocab"] = kept | {f"Ġfiller{id}": id for id in range(len(kept), size)}
    model["merges"] = [merge for merge in model["merges"] if "".join(merge).replace(" ", "") in kept]


def _read(path):
    return json.loads(path.read_bytes())
