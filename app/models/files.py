"""What a model's folder says about it, apart from weights and vocabulary."""

import json
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from app.prompt.template import Template
from config.errors import ConfigError
from config.settings import Sampling

_ASSUMED_CONTEXT = 8192  # by ExLlamaV3, where a model does not say


class _Token(Struct):
    content: str


class _NamedTemplate(Struct):
    name: str
    template: str


class _Text(Struct):
    max_position_embeddings: int | None = None


class _Fields(Sampling, frozen=True):
    """What Ponder reads from any of the JSON files."""

    eos_token_id: int | list[int] | None = None
    chat_template: str | list[_NamedTemplate] | None = None
    bos_token: str | _Token | None = None
    eos_token: str | _Token | None = None
    pad_token: str | _Token | None = None
    unk_token: str | _Token | None = None
    sep_token: str | _Token | None = None
    cls_token: str | _Token | None = None
    mask_token: str | _Token | None = None
    max_position_embeddings: int | None = None
    text_config: _Text | None = None
    vision_config: dict[str, object] | None = None


class ModelFiles(Struct, frozen=True):
    template: Template
    sampling: Sampling = Sampling()
    stop_ids: tuple[int, ...] = ()
    context_size: int = _ASSUMED_CONTEXT
    has_vision: bool = False


def read_files(path: Path, template_file: str | None) -> ModelFiles:
    if path.is_file():
        return ModelFiles(Template({"default": _text(path)}, {"bos_token": "<s>", "eos_token": "</s>"}))
    config, generation, tokenizer, token_map, processor = (
        _fields(path / f"{name}.json")
        for name in ("config", "generation_config", "tokenizer_config", "special_tokens_map", "chat_template")
    )
    tokens = {
        name: token if isinstance(token, str) else token.content
        for fields in (token_map, tokenizer)
        for name, token in structs.asdict(fields).items()
        if name.endswith("_token") and token
    }
    ends = [fields.eos_token_id for fields in (config, generation) if fields.eos_token_id is not None]
    stop_ids = tuple(id for end in ends for id in (end if isinstance(end, list) else [end]))
    if template_file:
        sources = {"default": _text(Path(template_file))}
    else:
        sources = _sources(path, tokenizer.chat_template or processor.chat_template)
    sees = bool(config.vision_config)
    context = config.max_position_embeddings or (config.text_config or config).max_position_embeddings
    return ModelFiles(Template(sources, tokens), generation, stop_ids, context or _ASSUMED_CONTEXT, sees)


def _sources(folder: Path, in_json: str | list[_NamedTemplate] | None) -> dict[str, str]:
    """As in transformers, files of their own win over a template in JSON."""
    files = {file.stem: file for file in folder.glob("additional_chat_templates/*.jinja")}
    if (default := folder / "chat_template.jinja").is_file():
        files["default"] = default
    if files:
        return {name: _text(file) for name, file in files.items()}
    return {"default": in_json} if isinstance(in_json, str) else {t.name: t.template for t in in_json or ()}


def _fields(path: Path) -> _Fields:
    """Read with `json`, since some configs hold Infinity."""
    try:
        return msgspec.convert(json.loads(_text(path)), _Fields) if path.is_file() else _Fields()
    except ValueError as error:
        raise ConfigError(f"{path}: {error}.") from None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
