"""Layering: each source of settings overrides those before it, key by key."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from config.errors import ConfigError
from config.files import Layer, convert
from config.settings import Sampling, Settings

STARTER = Path(__file__).with_name("starter.yaml")

BUILT_IN_SAMPLING = Sampling(
    temperature=0.7,
    top_p=1.0,
    top_k=0,
    min_p=0.0,
    repetition_penalty=1.0,
    presence_penalty=0.0,
    frequency_penalty=0.0,
)


def combine(layers: Iterable[Layer]) -> Settings:
    merged: Layer = {}
    for layer in layers:
        merged = _merge(merged, layer)
    settings = convert(merged, Settings, "The command line")  # the files were checked as they were read
    if settings.backend != "exllamav3":
        raise ConfigError(f"`backend` cannot be {settings.backend!r}: Ponder runs only exllamav3.")
    if settings.engine.draft_model and settings.engine.mtp:
        raise ConfigError("`engine.draft_model` and `engine.mtp` exclude each other.")
    if settings.engine.tensor_parallel and settings.engine.cpu_moe_layers:
        raise ConfigError("`engine.tensor_parallel` and `engine.cpu_moe_layers` exclude each other.")
    return settings


def first_set(*choices: Sampling) -> Sampling:
    """Each option from the first of the choices that sets it, or else the built-in one."""
    chosen = {
        name: value
        for choice in reversed(choices)
        for name in Sampling.__struct_fields__
        if (value := getattr(choice, name)) is not None
    }
    return structs.replace(BUILT_IN_SAMPLING, **chosen)


def _merge(lower: Layer, upper: Layer) -> Layer:
    return lower | {
        key: _merge(lower[key], value) if isinstance(value, dict) and isinstance(lower.get(key), dict) else value
        for key, value in upper.items()
    }
