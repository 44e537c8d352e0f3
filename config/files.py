"""Reads one YAML file of settings. A mistake is reported with the file, the key and what was probably meant."""

import difflib
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from config.errors import ConfigError
from config.settings import ModelSettings

Layer = dict[str, Any]
S = TypeVar("S", bound=ModelSettings)

_PATHS = [("template", "file"), ("engine", "disk_cache_dir")]
_PATHS_OR_HUB_IDS = [("parameters", "model"), ("engine", "draft_model")]
_CURLY_QUOTED = "[\u2018\u201c\u201e].*[\u2019\u201d\u201c]"


class _Loader(yaml.SafeLoader):
    """PyYAML would let the second of two equal keys silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> Any:
        """To YAML, a word processor's quotes are part of the value."""
        if isinstance(node, yaml.ScalarNode) and not node.style and re.fullmatch(_CURLY_QUOTED, node.value):
            raise yaml.MarkedYAMLError(problem="use straight quotes, not curly quotes", problem_mark=node.start_mark)
        return super().construct_scalar(node)


def read_layer(path: Path, kind: type[ModelSettings] = ModelSettings) -> Layer:
    """The settings that the file gives, checked, and with its paths made absolute."""
    try:
        with path.open("rb") as file:
            layer = yaml.load(file, _Loader)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        hint = "\nIt has no-break spaces, which YAML does not take for spaces." * (b"\xc2\xa0" in path.read_bytes())
        raise ConfigError(f"{path} is not valid YAML: {error}{hint}") from None
    if not isinstance(layer, dict | None):
        raise ConfigError(f"{path} must hold `key: value` lines.")

    layer = {key: value for key, value in (layer or {}).items() if value is not None}  # emptied sections
    settings = convert(layer, kind, str(path))
    for section, key in _PATHS + _PATHS_OR_HUB_IDS:
        if value := getattr(getattr(settings, section), key):
            anchored = path.parent / Path(value).expanduser()
            if (section, key) in _PATHS or anchored.exists() or value.startswith((".", "~")):
                layer[section][key] = str(anchored)
    return layer


def convert(layer: Layer, kind: type[S], origin: str) -> S:
    try:
        return msgspec.convert(layer, kind, strict=False)  # to YAML, 6e-1 is a string
    except msgspec.ValidationError as error:
        raise ConfigError(f"{origin}: {_explain(str(error), kind)}") from None


def _explain(message: str, kind: type[ModelSettings]) -> str:
    reason, _, where = message.partition(" - at ")
    path = re.sub(r"^.*\$\.?|`$", "", where)
    section = re.sub(r"\[.*?\]", "", path)
    known = dict(_keys(inspect.type_info(kind)))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", reason):
        key = f"{section}.{unknown[1]}".lstrip(".")
        misplaced = [name for name in known if name.rpartition(".")[2] == unknown[1]]
        nearest = (misplaced or difflib.get_close_matches(key, known, n=1, cutoff=0))[0]
        return f"there is no setting `{key}`. Did you mean `{nearest}`?"
    of_key = where.startswith("`key`")
    if values := [v for option in _options(known.get(section), of_key) for v in getattr(option, "values", ())]:
        return f"{'a key of ' * of_key}`{path}` is one of: {', '.join(map(str, values))}."
    return f"`{path}`: {reason}."


def _keys(info: inspect.Type, prefix: str = "") -> Iterator[tuple[str, inspect.Type]]:
    for option in _options(info):
        for field in getattr(option, "fields", ()):
            yield prefix + field.name, field.type
            yield from _keys(field.type, f"{prefix}{field.name}.")


def _options(info: inspect.Type | None, of_key: bool = False) -> list[inspect.Type]:
    match info:
        case inspect.UnionType():
            return list(info.types)
        case inspect.VarTupleType():
            return [info.item_type]
        case inspect.DictType() if of_key:
            return [info.key_type]
    return [info] if info else []
