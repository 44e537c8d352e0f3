"""Other people's templates and captures, read from ../shared where that folder exists."""

import json
from functools import cache
from pathlib import Path

import pytest

from app.dialect.learn import learn_dialect
from app.prompt.template import Template
from config.settings import ModelSettings

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the folder ../shared is absent")


def _read(name, absent):
    return (SHARED / name).read_text(encoding="utf-8") if SHARED.is_dir() else absent


INDEX = json.loads(_read("templates/index.json", "{}"))
CASES = [json.loads(line) for line in _read("templates/outputs.jsonl", "").split("\n") if line]


@cache
def template(name):
    entry = INDEX[name]
    tokens = {key: entry[key] for key in ("bos_token", "eos_token") if entry[key]}
    return Template({"default": _read(f"templates/{entry['file']}", "")}, tokens)


@cache
def dialect(name):
    return learn_dialect(template(name), INDEX[name]["stop_tokens"], ModelSettings())
