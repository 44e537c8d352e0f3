import pytest
import regex

from app.dialect.check import self_check
from config.errors import ConfigError
from reasoning import presets as reasoning_presets
from reasoning.format import Opening
from reasoning.markers import MARKER
from tests import corpus
from tests.reading import call, message, read, read_any_way
from tools import presets as tool_presets


def tools_of(case):
    return {tool["name"]: tool.get("parameters", {}) for tool in case["tools"]}


@corpus.needs_shared
@pytest.mark.parametrize("case", corpus.CASES, ids=lambda case: f"{case['template']}-{case['name']}")
def test_the_corpus_is_read_with_no_configuration(case):
    name, raw = case["template"], case["raw"]
    variables = {True: "thinking_on", False: "thinking_off"}.get(case["thinking"])
    kwargs = corpus.INDEX[name][variables] if variables else {}
    prompt, text = corpus.prompt(name, input="Hi", tools=case["tools"], chat_template_kwargs=kwargs)
    assert text.endswith(case["prompt_tail"])
    for chunks in (
        [raw],
        raw,
        regex.findall(rf"{MARKER}|\s?\w+|(?s:.)", raw),
        regex.findall(r"(?s)\s?\w+|.{1,2}", raw),
    ):
        assert read(corpus.dialect(name), prompt.opening, chunks, tools_of(case)) == case["expect"]


@pytest.mark.parametrize("name", corpus.ALL)
def test_the_self_check_passes(name):
    assert self_check(corpus.template(name), corpus.dialect(name)) == []


@pytest.mark.parametrize(
    ("layer", "advice"),
    [({"tools": {"parser": "hermes"}}, "syntax:"), ({"reasoning": {"parser": "qwen3"}}, "tag_pairs:")],
)
def test_a_dialect_that_does_not_fit_fails_the_self_check_with_yaml_to_try(layer, advice):
    [problem] = self_check(corpus.template("named"), corpus.dialect_with("named", **layer))
    assert advice in problem


@pytest.mark.parametrize(
    ("name", "shape"),
    [("envelope", "envelope"), ("named", "named"), ("tagged", "tagged"), ("literal", "literal"), ("quoted", "literal")],
)
def test_each_shape_is_learnt(name, shape):
    assert corpus.dialect(name).syntax.shape == shape


# A template, and the presets that vLLM or TabbyAPI would have a user name for it.
PRESETS = {
    "qwen3": ("qwen3", "hermes"),
    "qwq": ("deepseek_r1", "qwen3_json"),
    "exaone-4": ("exaone4", "hermes"),
    "qwen3.5": ("qwen4", "qwen3_coder"),
    "nemotron-3": ("nemotron_v3", "qwen3_xml"),
    "deepseek-v3": ("basic", "deepseek_v3"),
    "deepseek-v3.1": ("deepseek_v3", "deepseek_v31"),
    "deepseek-v3.2": ("deepseek_v3", "deepseek_v32"),
    "deepseek-v4": ("deepseek_v4", "dsv4"),
    "deepseek-v4.1": ("deepseek_v41", "deepseek_v41"),
    "glm-4.5": ("glm45", "glm45"),
    "glm-5.3": ("glm47", "glm47"),
    "ling-3.0": ("ling3", "ling3"),
    "laguna-2.1": ("poolside_v1", "laguna"),
    "gpt-oss": ("openai_gptoss", "openai"),
    "llama-3.1": ("auto", "llama"),
    "llama-4-json": ("auto", "llama4_json"),
    "llama-4-pythonic": ("auto", "pythonic"),
    "olmo-3-instruct": ("olmo3", "olmo3"),
    "lfm2.5": ("basic", "lfm2"),
    "mistral-nemo": ("auto", "mistral_old"),
    "mistral-small-3.2": ("auto", "mistral"),
    "magistral": ("mistral", "mistral"),
    "gemma-4": ("gemma4", "gemma4"),
    "minimax-m2": ("minimax_m2", "minimax_m2"),
    "kimi-k2-thinking": ("kimi_k2", "kimi_k2"),
    "seed-oss": ("seed_oss", "seed_oss"),
    "command-r7b": ("cohere_command3", "cohere_command3"),
    "granite-3.3": ("granite", "granite"),
    "apertus": ("apertus", "apertus"),
    "step-3.5": ("step3p5", "step3p5"),
    "hunyuan-a13b": ("hunyuan_a13b", "hunyuan_a13b"),
    "hy3": ("hy_v3", "hy_v3"),
    "muse-glimmer": ("muse_glimmer", "muse_glimmer"),
    "inkling-2": ("inkling", "inkling"),
}


@corpus.needs_shared
@pytest.mark.parametrize("name", PRESETS)
def test_presets_read_their_familys_output(name):
    reasoning, tools = PRESETS[name]
    dialect = corpus.dialect_with(name, reasoning={"parser": reasoning}, tools={"parser": tools})
    for case in (case for case in corpus.CASES if case["template"] == name):
        opening = dialect.format.opening(case["prompt_tail"])
        assert read(dialect, opening, [case["raw"]], tools_of(case)) == case["expect"], case["name"]


@pytest.mark.parametrize(("section", "presets"), [("tools", tool_presets), ("reasoning", reasoning_presets)])
def test_an_unknown_preset_lists_the_valid_ones(section, presets):
    with pytest.raises(ConfigError, match=f"`{section}.parser` cannot be 'qwen'") as caught:
        corpus.dialect_with("plain", **{section: {"parser": "qwen"}})
    assert all(name in str(caught.value) for name in presets.PRESETS)


def test_a_syntax_can_be_spelt_out_in_the_yaml():
    syntax = {"call": "@@{name}\n{arguments}@@end", "argument": "<{key}>{value}</{key}>\n", "separator": "\n"}
    dialect = corpus.dialect_with("plain", tools={"syntax": syntax})
    raw = "Now.\n@@save\n<html><b>x</b><i>y</i></html>\n<n>2</n>\n@@end"
    found = read_any_way(dialect, Opening("fresh"), raw, {"save": {}})
    assert found == [message("Now."), call("save", html="<b>x</b><i>y</i>", n=2)]
    text = corpus.prompt(
        "plain",
        {"tools": {"syntax": syntax}},
        input="Hi",
        tools=[{"name": "save", "parameters": {"properties": {"html": {}}}}],
    )[1]
    assert "@@save\n<html>...</html>\n@@end" in text


@pytest.mark.parametrize(
    ("syntax", "cause"),
    [
        ({"call": "<c>{arguments}</c>"}, "needs {name}"),
        ({"call": "{name}{arguments}{key}"}, "belong in `argument`"),
        ({"call": "{name}({arguments})", "argument": "{value}"}, "needs {key}"),
        ({"call": "{name}({arguments})", "argument": "{key}={value}"}, "or else a `quote`"),
    ],
)
def test_a_syntax_that_cannot_work_is_refused(syntax, cause):
    with pytest.raises(ConfigError, match=regex.escape(cause, literal_spaces=True)):
        corpus.dialect_with("plain", tools={"syntax": syntax})


def test_a_start_token_needs_a_pair():
    with pytest.raises(ConfigError, match="'<hm>', which starts no pair"):
        corpus.dialect_with("plain", reasoning={"thinking_start_tokens": ["<hm>"]})
