"""A folder of models: their names, and edits to their files."""

import asyncio
import shutil

import pytest

from app.models.catalog import Catalog
from config.errors import ConfigError
from responses.errors import ApiError


@pytest.fixture
def folder(scripted_folder, tmp_path):
    shutil.copytree(scripted_folder, tmp_path / "base")
    (tmp_path / "quick.yaml").write_text("parameters: {model: ./base, top_k: 20}")
    return tmp_path


def opened(folder, config=None):
    return Catalog.open(str(folder), config, {}, 1)


def profile(catalog, name):
    return asyncio.run(catalog.profile(name))


def refusal(catalog, name):
    with pytest.raises(ApiError) as caught:
        profile(catalog, name)
    return caught.value.status, str(caught.value)


def test_folders_and_yaml_files_are_served_and_share_what_they_can(folder):
    for name in ("notes.txt", ".quick.yaml", "._quick.yaml", "quick.yaml~"):
        (folder / name).write_text("\0")
    (folder / "empty").mkdir()
    (config := folder / "server.yaml").write_text("server: {port: 1}\nparameters: {top_k: 5, min_p: 0.5}")
    catalog = opened(folder, config)
    base, quick = (profile(catalog, name) for name in catalog.entries)
    assert (base.sampling.top_k, quick.sampling.top_k, quick.sampling.min_p) == (5, 20, 0.5)
    assert (len(catalog.offered), base.vocabulary) == (1, quick.vocabulary)


@pytest.mark.parametrize("name", ["other", "./base", "../base", "quick.yaml", "org/name", "BASE"])
def test_an_unknown_model_lists_the_real_ones(folder, name):
    assert refusal(opened(folder), name) == (404, f"There is no model {name!r}. The models are: base, quick.")


def test_among_several_a_model_must_be_named_but_any_name_reaches_an_only_one(folder):
    catalog = opened(folder)
    assert refusal(catalog, None) == (400, "`model` is required. The models are: base, quick.")
    (folder / "quick.yaml").unlink()
    assert [profile(catalog, name).name for name in ("quick", None, "gpt-5")] == ["base"] * 3


def test_a_yaml_takes_a_folders_name_and_a_clash_between_two_is_said(folder, caplog):
    (folder / "base.yaml").write_text("parameters: {model: ./base, top_k: 7}")
    assert (profile(opened(folder), "base").sampling.top_k, caplog.text) == (7, "")
    (folder / "second.yml").write_text("name: quick\nparameters: {model: ./base}")
    assert profile(opened(folder), "quick").sampling.top_k == 20
    assert "second.yml is not served. Another model has the name quick." in caplog.text


def test_each_file_that_is_edited_or_added_applies_to_the_next_request(folder):
    (config := folder / "base" / "defaults.yaml").write_text("")
    (template := folder / "mine.jinja").write_text("{{ messages[0].content }}")
    catalog = opened(folder, config)
    unchanged = profile(catalog, "quick")
    assert profile(catalog, "quick") is unchanged
    config.write_text("parameters: {min_p: 0.1}")
    assert profile(catalog, "quick").sampling.min_p == 0.1
    (folder / "base" / "ponder.yaml").write_text("parameters: {min_p: 0.2}")
    assert profile(catalog, "quick").sampling.min_p == 0.2
    (folder / "quick.yaml").write_text("name: fast\nparameters: {model: ./base}\ntemplate: {file: mine.jinja}")
    assert (refusal(catalog, "quick")[0], profile(catalog, "fast").sampling.top_k) == (404, 0)
    template.write_text("Edited. {{ messages[0].content }}")
    assert profile(catalog, "fast").template.source.startswith("Edited.")
    (folder / "new.yaml").write_text("parameters: {model: ./base}")
    assert profile(catalog, "new").name == "new"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("parameters: {model: ./base, top_kk: 1}", "Did you mean `parameters.top_k`"),
        ("parameters: {model: ./base", "not valid YAML"),
        ("", "`parameters.model` must name"),
        ("parameters: {model: ./gone}", "There is no folder"),
        ("parameters: {model: ./base}\ntools: {parser: nope}", "hermes"),
        ("parameters: {model: ./base}\ntemplate: {file: gone.jinja}", "gone.jinja"),
    ],
)
def test_a_broken_edit_keeps_the_last_good_settings_and_says_so_once(folder, caplog, text, cause):
    catalog = opened(folder)
    (folder / "quick.yaml").write_text(text)
    assert [profile(catalog, "quick").sampling.top_k for _ in range(2)] == [20, 20]
    assert cause in catalog.entries["quick"].problem
    assert caplog.text.count("quick keeps its last good settings") == 1
    (folder / "quick.yaml").write_text("parameters: {model: ./base, top_k: 64}")
    assert (profile(catalog, "quick").sampling.top_k, catalog.entries["quick"].problem) == (64, "")


def test_an_edit_whose_engine_does_not_load_is_taken_back_unless_it_has_loaded_before(folder):
    def edit(size):
        (folder / "quick.yaml").write_text(f"parameters: {{model: ./base}}\nengine: {{cache_size: {size}}}")
        return profile(catalog, "quick").source.weights

    catalog = opened(folder)
    catalog.note_load(good := edit(512))
    catalog.note_load(good, "Another program has the memory.")
    edit(10**8)
    catalog.note_load(edit(10**9), "Lower engine.cache_size.")
    assert (profile(catalog, "quick").source.weights, catalog.entries["quick"].problem) == (
        good,
        "Lower engine.cache_size.",
    )


def test_a_model_that_was_never_whole_spoils_no_other_and_is_served_once_it_is(folder, caplog):
    shutil.copytree(folder / "base", folder / "coming-1.5", ignore=shutil.ignore_patterns("tokenizer.json"))
    catalog = opened(folder)
    status, message = refusal(catalog, "coming-1.5")
    assert (status, "tokenizer.json" in message, "coming-1.5 is not served" in caplog.text) == (503, True, True)
    shutil.copy(folder / "base" / "tokenizer.json", folder / "coming-1.5")
    assert profile(catalog, "coming-1.5").name == "coming-1.5"


def test_only_a_few_tokenizers_stay_in_memory(folder):
    for name in "xyz":
        shutil.copytree(folder / "base", folder / name)
    catalog = opened(folder)
    assert [profile(catalog, name).name for name in "xyzx"] == [*"xyzx"]
    assert [name for name, entry in catalog.entries.items() if entry.profile] == ["x", "z"]


def test_a_folder_with_nothing_to_serve_is_an_error(tmp_path):
    with pytest.raises(ConfigError, match=r"no config\.json"):
        opened(tmp_path)
    (tmp_path / "a.yaml").write_text("nme: a")
    with pytest.raises(ConfigError, match="Did you mean `name`"):
        opened(tmp_path)
