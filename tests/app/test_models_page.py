"""docs/models.md says what the code does."""

import re
from pathlib import Path

import pytest
import yaml

from config.settings import CallPatterns
from reasoning import presets as reasoning_presets
from reasoning.format import Opening
from tests import corpus
from tests.reading import call, read_any_way, thought
from tests.tools.shapes import takes
from tools import presets as tool_presets

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"(?s)```yaml\n(.*?)```\s*```text\n(.*?)\n```", PAGE)


@pytest.mark.parametrize(("settings", "raw"), EXAMPLES, ids=["envelope", "tagged", "literal"])
def test_each_example_reads_its_output(settings, raw):
    dialect = corpus.dialect_with("plain", **yaml.safe_load(settings))
    found = read_any_way(dialect, Opening("fresh"), raw, {"get_weather": takes(city="string", days="integer")})
    thoughts = [thought("Look it up.")] if "tag_pairs" in settings else []
    assert found == [*thoughts, call("get_weather", city="Oslo", days=2)]


@pytest.mark.parametrize(("section", "presets"), [("tools", tool_presets), ("reasoning", reasoning_presets)])
def test_the_presets_are_listed(section, presets):
    [names] = re.findall(rf"(?m)^\| `{section}\.parser`.*?\|(.*)", PAGE)
    assert re.findall(r"\w+", names) == sorted(presets.PRESETS)


def test_every_field_of_a_syntax_is_explained():
    assert [field for field in CallPatterns.__struct_fields__ if f"`{field}`" not in PAGE] == []
