"""What a tool's JSON Schema says about the type of each argument."""

from typing import Any

from responses.tools import Schema

Types = frozenset[str]
ANY: Types = frozenset({"string", "number", "boolean", "null", "array", "object"})

_TYPE_OF = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


def argument_types(parameters: Schema, *path: str) -> Types:
    """The JSON types of an argument, or of a part of one. A schema that is silent, or makes no sense, allows any."""
    schemas: list[Any] = [parameters]
    for key in path:
        options = [option for schema in schemas for option in alternatives(schema, parameters)]
        declared = [o["properties"][key] for o in options if key in as_object(o.get("properties"))]
        schemas = declared or [o.get("items", o.get("additionalProperties")) for o in options]
    return frozenset().union(*(value_types(schema, parameters) for schema in schemas)) or ANY


def value_types(schema: Any, root: Schema) -> Types:
    types: set[str] = set()
    for option in alternatives(schema, root):
        named = option.get("type")
        types |= {"number" if name == "integer" else str(name) for name in _list(named) or [named]} & ANY
        if named is None:
            values = [option["const"]] if "const" in option else _list(option.get("enum"))
            types |= {_TYPE_OF[type(value)] for value in values}
            types |= {kind for key, kind in (("properties", "object"), ("items", "array")) if key in option}
        if option.get("nullable"):
            types.add("null")
    return frozenset(types) or ANY


def spelt_out(parameters: Schema) -> Schema:
    """The parameters with the keys that templates take for granted, and with one type to each property."""

    def spell(schema: Any) -> Schema:
        types, own = value_types(schema, parameters), as_object(schema)
        kind = "string" if "string" in types else min(types - {"null"}, default="null")
        return {"description": "", **own, "type": own["type"] if isinstance(own.get("type"), str) else kind}

    properties = {key: spell(schema) for key, schema in as_object(parameters.get("properties")).items()}
    return {"type": "object", "required": []} | parameters | {"properties": properties}


def alternatives(schema: Any, root: Schema) -> list[Schema]:
    """The schema and, each once, all that it refers to or combines."""
    found: dict[int, Schema] = {}
    waiting = [schema]
    while waiting:
        if isinstance(option := waiting.pop(), dict) and id(option) not in found:
            found[id(option)] = option
            waiting += [each for key in ("anyOf", "oneOf", "allOf") for each in _list(option.get(key))]
            if isinstance(reference := option.get("$ref"), str):
                waiting.append(resolve(reference, root))
    return list(found.values())


def resolve(reference: str, root: Schema) -> Any:
    target: Any = root
    for step in reference.split("/")[1:]:
        target = as_object(target).get(step.replace("~1", "/").replace("~0", "~"))
    return target


def as_object(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
