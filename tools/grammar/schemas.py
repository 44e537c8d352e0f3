"""Makes a JSON Schema ready for a grammar, and takes it apart into the kinds of value that it allows."""

from typing import Any

from responses.tools import Schema
from tools.grammar.lark import Rules, Unenforceable, matcher
from tools.schema import as_object, resolve

_DATE = r"[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE += r"|(19(0[48]|[2468][048]|[13579][26])|20([02468][048]|[13579][26]))-02-29"
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,40}[A-Za-z0-9])?"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_GROUP = "[0-9a-fA-F]{1,4}"
_URI_CHAR = r"([\w.~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})"

# For strings that are not written as JSON. Each admits only valid values, if not every valid one.
FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"({_DATE})T{_TIME}",
    "duration": r"P(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)(T\d+H(\d+M(\d+S)?)?)?"
    r"|T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))",
    "email": rf"[\w+-]{{1,30}}(\.[\w+-]{{1,15}}){{0,2}}@{_LABEL}(\.{_LABEL}){{1,3}}",
    "hostname": rf"{_LABEL}(\.{_LABEL}){{0,4}}",
    "ipv4": rf"{_OCTET}(\.{_OCTET}){{3}}",
    "ipv6": rf"{_GROUP}(:{_GROUP}){{7}}|({_GROUP}(:{_GROUP}){{0,3}})?::({_GROUP}(:{_GROUP}){{0,2}})?",
    "uuid": "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "uri": rf"[a-z][a-z0-9+.-]{{0,15}}:(//{_LABEL}(\.{_LABEL})*(:\d{{1,5}})?([/?]{_URI_CHAR}*)?"
    rf"|(///|\w){_URI_CHAR}*)(#{_URI_CHAR}*)?",
}

KEYWORDS = {
    "string": {"minLength", "maxLength", "pattern", "format"},
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
KEYWORDS["integer"] = KEYWORDS["number"]
_TYPED = set().union(*KEYWORDS.values())
_STRUCTURE = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "prefixItems", "patternProperties"}
_HARD = {
    *("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems", "additionalItems"),
    *(
        "propertyNames",
        "minProperties",
        "maxProperties",
        "unevaluatedProperties",
        "not",
        "if",
        "then",
        "else",
    ),
    *("dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef", "$recursiveRef"),
}
_MAPS = {"properties", "patternProperties", "$defs", "definitions"}
_NESTED = {"items", "prefixItems", "additionalProperties", "additionalItems", "anyOf", "oneOf", "allOf"}
_SAYS_NOTHING = [("uniqueItems", False), ("propertyNames", {"type": "string"}), ("minProperties", 0)]
_TYPES = ("string", "number", "boolean", "null", "array", "object")
_PYTHON_TYPES: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
    "null": [type(None)],
    "array": [list],
    "object": [dict],
}


def prepare(schema: Any, root: Any = None, *, relaxed: bool = False) -> Any:
    """Only what constrains a value, with references that start from `$defs/root`, where `anchor` puts it."""
    root = schema if root is None else root
    if isinstance(schema, list):
        return [prepare(entry, root, relaxed=relaxed) for entry in schema]
    if not isinstance(schema, dict):
        return schema
    kept: Schema = {}
    for key, value in schema.items():
        if key not in _TYPED | _STRUCTURE | _HARD | _MAPS or (key, value) in _SAYS_NOTHING:
            continue
        if key == "format" and str(value) not in FORMATS:  # to JSON Schema, an unknown format is a remark
            continue
        if relaxed and (key in _HARD or (key == "pattern" and not _compiles({"type": "string", key: value}))):
            continue
        if key in _MAPS and isinstance(value, dict):
            value = {name: prepare(entry, root, relaxed=relaxed) for name, entry in value.items()}
        elif key in _NESTED:
            value = prepare(value, root, relaxed=relaxed)
        elif key == "$ref":
            if not isinstance(value, str) or not (value == "#" or value.startswith("#/")):
                raise Unenforceable(f"`$ref` must point into the schema itself, and {value!r:.100} does not")
            value = "#/$defs/root" + value[1:]
        is_choice = key == "oneOf" and "anyOf" not in schema and (relaxed or _are_disjoint(schema[key], root))
        kept["anyOf" if is_choice else key] = value
    return kept


def anchor(root: Any) -> Schema:
    """The document into which a prepared schema's references point."""
    return {"$defs": {"root": root}}


def rooted(schema: Any, root: Any) -> Schema:
    """A part of a prepared schema, able to stand alone."""
    return {"allOf": [schema]} | (anchor(root) if "$ref" in repr(schema) else {})


def variants(schema: Any, root: Any, seen: frozenset[str] = frozenset()) -> list[Schema]:
    """The schema as a choice among simple ones, each with a single `type` or a `const`, and tangled ones."""
    if schema is False:
        return []
    schema = {key: value for key, value in as_object(schema).items() if key not in ("$defs", "definitions")}
    others = set(schema) - {"type"}
    declared = schema.get("type", list(_TYPES))
    types = declared if isinstance(declared, list) else [declared]

    if set(schema) == {"$ref"}:
        if (reference := schema["$ref"]) in seen:
            return []
        if (target := resolve(reference, anchor(root))) is None:
            raise Unenforceable(f"`$ref` {reference.replace('/$defs/root', '', 1)!r:.100} points to nothing")
        return variants(target, root, seen | {reference})
    if set(schema) == {"anyOf"} or (set(schema) == {"allOf"} and len(schema["allOf"]) == 1):
        return [each for option in next(iter(schema.values())) for each in variants(option, root, seen)]
    if others and others <= {"enum", "const"}:
        values = [schema["const"]] if "const" in schema else schema["enum"]
        fitting = [kind for name in types for kind in _PYTHON_TYPES[name]]
        return [{"const": value} for value in values if type(value) in fitting]
    if others <= _TYPED:
        return [{"type": name} | {k: schema[k] for k in others & KEYWORDS.get(name, set())} for name in types]
    return [schema]


def is_simple(variant: Schema) -> bool:
    return set(variant) == {"const"} or ("type" in variant and set(variant) - {"type"} <= _TYPED)


def tangle(variant: Schema) -> Unenforceable:
    keywords = ", ".join(f"`{key}`" for key in variant if key not in _TYPED | {"type"})
    return Unenforceable(f"{keywords} cannot be enforced there in this model's call syntax")


def _are_disjoint(options: Any, root: Any) -> bool:
    """llguidance can prove it, but does not look behind a reference. So it is shown each option's outline."""

    def outline(schema: Any, depth: int) -> Schema:
        schema = as_object(schema)
        if isinstance(reference := schema.get("$ref"), str):
            schema = as_object(resolve(reference, root))
        properties = as_object(schema.get("properties")) if depth else {}
        own = {key: schema[key] for key in ("type", "const", "enum", "required") if key in schema}
        return own | {"properties": {key: outline(value, depth - 1) for key, value in properties.items()}}

    return isinstance(options, list) and _compiles({"oneOf": [outline(option, 1) for option in options]})


def _compiles(schema: Schema) -> bool:
    rules = Rules()
    try:
        matcher(rules.grammar(rules.json(schema)))
    except Unenforceable:
        return False
    return True
