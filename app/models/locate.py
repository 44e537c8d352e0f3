"""From the MODEL on the command line to folders and their settings."""

import os
import re
from functools import cache
from pathlib import Path

from msgspec import Struct, structs

from config.errors import ConfigError
from config.files import Layer, read_layer
from config.layers import STARTER, combine
from config.settings import EngineSettings, Settings

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")
_SMALL_FILES = ["*.json", "*.jinja"]
_NOT_NEEDED = ["consolidated*", "original/*", "onnx/*", "metal/*"]  # the same weights again


class Weights(Struct, frozen=True, cache_hash=True):
    """All that an engine is made from. Models for which it is the same share one."""

    folder: Path
    settings: EngineSettings


class Source(Struct, frozen=True):
    name: str
    path: Path  # a model's folder, or a lone template
    settings: Settings
    files: tuple[Path, ...] = ()  # that the settings and the template came from, or would if they existed

    @property
    def weights(self) -> Weights:
        return Weights(self.path, self.settings.engine)


def members_of(model: str, config: Path | None) -> list[str]:
    """Each MODEL in a folder of them, YAML files first. Any other MODEL stands for itself."""
    folder = Path(model).expanduser()
    if not model or not folder.is_dir() or (folder / "config.json").exists():
        return [model]
    paths = [path for path in sorted(folder.glob("[!.]*")) if not config or path.resolve() != config.resolve()]
    files = [path for path in paths if _is_yaml(path.name)]
    folders = [path for path in paths if os.access(path / "config.json", os.R_OK)]  # lost+found would raise
    return list(map(str, files + folders)) or [model]


def locate(model: str | None, config: Path | None, flags: Layer, *, weights: bool = True) -> Source:
    """Settings come from `config`, the folder's ponder.yaml, the model's YAML and `flags`, in rising order."""
    defaults = read_layer(config, Settings) if config else {}
    model = model or combine([defaults]).parameters.model or str(STARTER)
    own: Layer = {}
    files = [config] if config else []
    name = model if _HUB_ID.fullmatch(model) and not Path(model).exists() else Path(model).absolute().name
    if _is_yaml(model):
        files.append(file := Path(model).expanduser())
        own, name = read_layer(file), file.absolute().parent.name if file.stem == "ponder" else file.stem
        model = combine([defaults, own]).parameters.model or (str(file.parent) if file.stem == "ponder" else "")
        if not model:
            raise ConfigError(f"{file}: `parameters.model` must name a model's folder or hub id.")

    path = _find(model, weights)
    beside = read_layer(path / "ponder.yaml") if (path / "ponder.yaml").is_file() else {}
    settings = combine([defaults, beside, own, flags])
    if weights and (draft := settings.engine.draft_model):
        engine = structs.replace(settings.engine, draft_model=str(_find(draft, weights)))
        settings = structs.replace(settings, engine=engine)
    files += [path / "ponder.yaml", Path(settings.template.file or path / "chat_template.jinja")]
    return Source(settings.name or name, path, settings, tuple(files))


def _is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _find(model: str, weights: bool) -> Path:
    path = Path(model).expanduser()
    is_gguf = model.lower().endswith("gguf") and not path.is_dir()
    if is_gguf or (any(path.glob("*.gguf")) and not any(path.glob("*.safetensors"))):
        raise ConfigError(f"{model} is in GGUF, which ExLlamaV3 cannot load. Use an EXL3 or safetensors model.")
    if (path / "config.json").is_file() or (not weights and path.is_file()):
        return path.resolve()
    if path.exists():
        raise ConfigError(f"{model} is not a model's folder: it has no config.json.")
    if hub_id := _HUB_ID.fullmatch(model):
        return _download(hub_id[1], hub_id[2], weights)
    raise ConfigError(f"There is no folder {model}, and it is not a hub id such as org/name.")


@cache  # an edited YAML is read again, and that is no reason for other weights
def _download(repository: str, revision: str | None, weights: bool) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache  # slow to import

    cached = try_to_load_from_cache(repository, "tokenizer.json", revision=revision)
    if not weights and isinstance(cached, str):
        return Path(cached).parent
    wanted = [*_SMALL_FILES, "*.safetensors"] if weights else _SMALL_FILES
    try:
        folder = snapshot_download(repository, revision=revision, allow_patterns=wanted, ignore_patterns=_NOT_NEEDED)
    except Exception as error:  # the hub's client has no one class for its failures
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"There is no folder {repository}, and downloading it failed: {cause}") from None
    if not (Path(folder) / "config.json").is_file():
        raise ConfigError(f"{repository} has no config.json. EXL3 models are often on a branch: org/name@4.0bpw.")
    return Path(folder)
