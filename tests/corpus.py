"""Chat templates by name: the project's own, and other people's from ../shared where that folder exists."""

import json
from functools import cache
from pathlib import Path

import pytest

from app.dialect.learn import learn_dialect
from app.dialect.probe import Probe
from app.prompt.layout import Layout
from app.prompt.prompter import Prompter
from app.prompt.template import Template
from config.layers import combine
from responses.request import parse_request
from tools.toolbox import Toolbox

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the folder ../shared is absent")


def shared(name, absent=""):
    return (SHARED / name).read_text(encoding="utf-8") if SHARED.is_dir() else absent


INDEX = json.loads(shared("templates/index.json", "{}"))
CASES = [json.loads(line) for line in shared("templates/outputs.jsonl").split("\n") if line]

OWN_FILES = {path.stem: path for path in sorted(Path(__file__).with_name("templates").glob("*.jinja"))}
OWN_STOPS = ("<|im_end|>", "<|return|>", "<|call|>")
OWN = list(OWN_FILES)
ALL = [*OWN, *INDEX]


@cache
def template(name):
    if name in OWN:
        return Template({"default": OWN_FILES[name].read_text(encoding="utf-8")}, {})
    entry = INDEX[name]
    tokens = {key: entry[key] for key in ("bos_token", "eos_token") if entry[key]}
    return Template({"default": shared(f"templates/{entry['file']}")}, tokens)


def dialect_with(name, **layer):
    return learn_dialect(template(name), OWN_STOPS if name in OWN else INDEX[name]["stop_tokens"], combine([layer]))


@cache
def dialect(name):
    return dialect_with(name)


@cache
def _prompter(name, layer):
    layer = json.loads(layer)
    return Prompter(template(name), dialect_with(name, **layer), combine([layer]))


def prompt(name, settings=None, **body):
    """The prompt for a request, and its text as the model reads it."""
    request, prompter = parse_request(body), _prompter(name, json.dumps(settings or {}))
    built = prompter.build(request, request.input, Toolbox(request.tools))
    return built, prompter.shield.reveal(built.text)


def written(name, turn):
    """A turn as the template renders it, less what a prompt would already hold."""
    known = dialect(name)
    layout = Layout(template(name), known.manners, known.format, known.syntax)
    return Probe(layout, known.switches.on, known.stop_tokens).written(turn)[1]
