"""The manual says what the code does, and its examples run. tests/clients runs those that need a client."""

import json
import re
import shlex
import shutil
import subprocess

import jsonschema
import pytest
import yaml
from click.testing import CliRunner
from msgspec import inspect

from app.cli import main
from config.files import read_layer
from config.settings import Settings
from tests import corpus
from tests.manual import ADDRESS, PAGES, ROOT, blocks
from tests.reading import message, read_any_way, thought

EXAMPLES = ROOT / "docs/examples"
SCHEMA = (ROOT / "docs/ponder.schema.json").read_text(encoding="utf-8")
KEYS = {
    key
    for field in inspect.type_info(Settings).fields
    for key in [f"{field.name}.{inner.name}" for inner in getattr(field.type, "fields", ())] or [field.name]
}
COMMANDS = [line for block in blocks("sh") for line in block.splitlines()]


def test_the_configuration_page_lists_every_key_and_no_other():
    table = PAGES[ROOT / "docs/configuration.md"].partition("## Keys")[2].partition("## Environment")[0]
    assert {key for cell in re.findall(r"(?m)^\| (`.*?) \|", table) for key in re.findall("`(.*?)`", cell)} == KEYS


def test_no_page_names_a_key_that_does_not_exist():
    named = re.findall(r"`((?:engine|server|parameters|tools|template|chat)\.\w+)[`:]", "".join(PAGES.values()))
    assert len(named) > 50 and set(named) <= KEYS


def test_the_schema_is_the_one_that_the_structs_give_and_catches_mistakes():
    assert CliRunner().invoke(main, ["schema"]).output == SCHEMA, "Run: ./run schema > docs/ponder.schema.json"
    for mistake in ({"engine": {"cache_bit": 8}}, {"reasoning": {"effort": "huge"}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(mistake, json.loads(SCHEMA))


def test_every_yaml_example_is_valid(tmp_path):
    for text in [*blocks("yaml"), *(path.read_text(encoding="utf-8") for path in EXAMPLES.glob("*.yaml"))]:
        (file := tmp_path / "example.yaml").write_text(text, encoding="utf-8")
        assert read_layer(file, Settings)
        jsonschema.validate(yaml.safe_load(text), json.loads(SCHEMA))


@pytest.mark.parametrize(
    ("example", "template", "raw", "budget"),
    [
        ("qwen3", "qwen3", "<think>Hm.</think>Yes.", 8192),
        ("qwen3-quick", "qwen3", "Yes.", None),
        (
            "gpt-oss",
            "gpt-oss",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
            None,
        ),
        ("deepseek", "deepseek-r1-distill", "Hm.</think>Yes.", 16384),
        ("exaone", "exaone-4", "Hm.</think>Yes.", None),
        ("custom-tags", "plain", "<custom:think>Hm.</custom:think>Yes.", None),
    ],
)
def test_an_example_model_reads_its_familys_output(example, template, raw, budget):
    if template not in corpus.ALL:
        pytest.skip("the folder ../shared is absent")
    layer = read_layer(EXAMPLES / f"{example}.yaml")
    prompt, _ = corpus.prompt(template, layer, input="Well?")
    found = read_any_way(corpus.dialect_with(template, **layer), prompt.opening, raw, {})
    assert (found, prompt.budget) == ([*[thought("Hm.")] * ("Hm." in raw), message("Yes.")], budget)


def test_every_command_of_ponders_exists_with_its_options():
    usage, seen = (ROOT / "run").read_text(encoding="utf-8"), 0
    for line in COMMANDS:
        words = [word for word in shlex.split(line, comments=True) if not re.match(r"[A-Z_]+=", word)]
        if words[:1] == ["./run"]:
            assert f"\n./run {words[1]} " in usage, line
        if words[:1] in (["./run"], ["ponder"]) and (words[0] == "ponder" or words[1] in main.commands):
            main.commands[words[1]].make_context(words[1], words[2:])
            seen += 1
    assert seen > 5


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("line", [line for line in COMMANDS if line.startswith("curl")])
def test_a_curl_example_is_answered(server, script, line):
    script.say("<think>Hm.</think>Scattering.")
    assert b"Scattering." in subprocess.check_output(shlex.split(line.replace(ADDRESS, server.url)))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        if heading:
            assert heading in [title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", PAGES[path])]


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(r"`((?:app|responses|tests)/[\w/.]*)`", PAGES[ROOT / "docs/architecture.md"])
    assert len(paths) > 10 and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_metrics_that_are_listed_are_those_that_are_served(server):
    listed = set(re.findall(r"`(ponder_\w+)`", PAGES[ROOT / "docs/operations.md"]))
    served = re.findall(r"(?m)^# TYPE (ponder_\w+)", server.http.get("/metrics").text)
    assert listed == {name for name in served if not name.endswith("_created")}
