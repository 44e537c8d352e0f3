"""The manual's examples for clients, as they stand."""

import tomllib

import pytest

from tests.clients.launch import CODEX, HERE, PYTHON, launch, output_of
from tests.manual import ADDRESS, blocks

EXAMPLES = [([PYTHON, "-c"], code) for code in blocks("python")]
EXAMPLES += [(["node", "--input-type=module", "--eval"], code) for code in blocks("js")]


@pytest.mark.parametrize(("interpreter", "code"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_a_program_prints_the_answer(server, script, tmp_path, interpreter, code):
    script.say("<think>Hm.</think>Scattering.")
    assert "Scattering." in output_of([*interpreter, code.replace(ADDRESS, server.url)], tmp_path, HERE)


def test_codex_runs_with_the_settings_that_are_shown(server, script, tmp_path):
    script.say("<think>Hm.</think>Scattering.")
    (shown,) = blocks("toml")
    offline = "[features]\napps = false\nplugins = false\ndaemon_auto_start = false\n"
    config = shown.replace(ADDRESS, server.url).replace("MODEL", "test-model").replace("[features]\n", offline)
    config = f"check_for_update_on_startup = false\n{config}\n[analytics]\nenabled = false\n"
    assert tomllib.loads(config)["features"]["plugins"] is False
    (tmp_path / "config.toml").write_text(config, encoding="utf-8")
    events = launch([CODEX, "exec", "--json", "--skip-git-repo-check", "Why?"], tmp_path, CODEX_HOME=str(tmp_path))
    assert "Scattering." in [event.get("item", {}).get("text") for event in events]
