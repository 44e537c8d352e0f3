import json

import pytest

from app.models.locate import locate
from app.models.model import Profile
from config.errors import ConfigError
from config.files import read_layer
from config.layers import STARTER, combine

YAML = """\
name: grüße
parameters:
  temperature: 6e-1
reasoning:
  tag_pairs:
    - {start: "◁think▷", end: "◁/think▷"}
tools:
"""


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, mark, newline):
    settings = combine([read_layer(write(tmp_path / "m.yaml", mark + YAML.replace("\n", newline), encoding))])
    assert (settings.name, settings.parameters.temperature) == ("grüße", 0.6)
    assert settings.reasoning.tag_pairs[0].end == "◁/think▷"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reasoning: {disabel: true}", "no setting `reasoning.disabel`. Did you mean `reasoning.disable`?"),
        ("reasonning: {}", "Did you mean `reasoning`?"),
        ("temperature: 1", "Did you mean `parameters.temperature`?"),
        ("reasoning: {tag_pairs: [{start: a, ned: b}]}", "Did you mean `reasoning.tag_pairs.end`?"),
        ("reasoning: {tag_pairs: [{start: a}]}", "`reasoning.tag_pairs[0]`: Object missing required field `end`"),
        ("reasoning: {tag_pairs: [{start: '', end: b}]}", "`reasoning.tag_pairs[0].start`"),
        ("reasoning: {tag_pairs: [{start: “<a>”, end: “</a>”}]}", "curly quotes"),
        ("reasoning: {disable: maybe}", "`reasoning.disable`: Expected `bool`"),
        ("reasoning: {events: raw}", "`reasoning.events` is one of: spec, summary, text"),
        ("reasoning: {budgets: {tiny: 1}}", "a key of `reasoning.budgets` is one of:"),
        ("parameters:\n  temperature: 0,6", "`parameters.temperature`"),
        ("reasoning: {disable: true}\nname: a\nreasoning: {}", "`reasoning` is given twice"),
        ("reasoning:\n\tdisable: true", "line 2"),
        ("name:\u00a0a\nreasoning: {}", "no-break spaces"),
        ("- a", "must hold `key: value` lines"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_was_meant(tmp_path, text, cause):
    with pytest.raises(ConfigError) as caught:
        read_layer(write(tmp_path / "mine.yaml", text))
    assert "mine.yaml" in str(caught.value)
    assert cause in str(caught.value)


@pytest.fixture
def folder(tmp_path, scripted_folder):
    folder = tmp_path / "weights"
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        write(folder / name, (scripted_folder / name).read_text(encoding="utf-8"))
    return folder


def test_each_layer_overrides_the_one_before(tmp_path, folder):
    write(folder / "generation_config.json", json.dumps({"temperature": 0.1, "top_p": 0.1, "top_k": 1, "min_p": 0.1}))
    config = write(tmp_path / "all.yaml", "parameters: {top_p: 0.2, top_k: 2, min_p: 0.2}\nserver: {port: 1}")
    write(folder / "ponder.yaml", "parameters: {top_k: 3, min_p: 0.3}")
    own = write(tmp_path / "mine.yaml", "parameters: {model: weights, min_p: 0.4}\nreasoning: {parser: mistral}")
    profile = Profile.read(locate(str(own), config, {"reasoning": {"parser": "qwen3"}}))
    sampling = profile.sampling
    assert (sampling.repetition_penalty, sampling.temperature, sampling.top_p, sampling.top_k, sampling.min_p) == (
        1,
        0.1,
        0.2,
        3,
        0.4,
    )
    assert (profile.name, profile.settings.reasoning.parser, profile.settings.server.port) == ("mine", "qwen3", 1)


def test_paths_are_relative_to_the_file_that_gives_them(tmp_path, folder):
    write(folder / "own.jinja", "\ufeff{{ messages[0].content }} {{ mood }}\r\n")
    write(folder / "ponder.yaml", "template: {file: own.jinja, kwargs: {mood: glad}}")
    for model in (folder, folder / "ponder.yaml"):
        profile = Profile.read(locate(str(model), None, {}))
        assert profile.name == "weights"
        assert profile.template.render([{"content": "a"}], None, profile.settings.template.kwargs) == "a glad"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("backend: llama-cpp\nparameters: {model: weights}", "Ponder runs only exllamav3"),
        ("backend: llama-cpp\nparameters: {model: org/name}", "Ponder runs only exllamav3"),
        ("parameters: {model: model.Q4.gguf}", "is in GGUF"),
        ("parameters: {model: ./absent}", "There is no folder"),
        ("parameters: {model: .}", "it has no config.json"),
        ("name: a", "`parameters.model` must name"),
        ("parameters: {model: weights}\ntemplate: {file: absent.jinja}", "absent.jinja: No such file"),
        ("parameters: {model: weights}\ntemplate: {file: mine.yaml}\n# {% if %}", "not valid Jinja, at line 3"),
    ],
)
def test_a_model_that_cannot_be_served_says_why(tmp_path, folder, text, cause):
    with pytest.raises(ConfigError, match=cause):
        Profile.read(locate(str(write(tmp_path / "mine.yaml", text)), None, {}))


def test_the_starter_thinks_first():
    assert combine([read_layer(STARTER)]).reasoning.prompted
