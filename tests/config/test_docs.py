import re
from pathlib import Path

from msgspec import inspect

from config.files import read_layer
from config.settings import Settings

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")


def test_the_page_lists_every_key_and_no_other():
    keys = set()
    for field in inspect.type_info(Settings).fields:
        keys |= {f"{field.name}.{inner.name}" for inner in getattr(field.type, "fields", ())} or {field.name}
    table = PAGE.partition("## Keys")[2].partition("## Environment")[0]
    assert {key for cell in re.findall(r"(?m)^\| (`.*?) \|", table) for key in re.findall("`(.*?)`", cell)} == keys


def test_its_example_is_valid(tmp_path):
    (file := tmp_path / "example.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1], encoding="utf-8")
    assert read_layer(file)["reasoning"]["effort"] == "medium"
