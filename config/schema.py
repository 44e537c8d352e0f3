"""A JSON Schema for the YAML files, from which editors offer keys and mark mistakes."""

from msgspec import json

from config.settings import Settings


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **json.schema(Settings)}
    return json.format(json.encode(schema), indent=1).decode()
