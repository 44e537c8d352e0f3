"""The OpenAPI document, made from the routes and from the structs that they read and write.

A route describes itself with its docstring and the options `takes`, `query`, `gives`, `streams` and `public`.
"""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from litestar.handlers import HTTPRouteHandler
from msgspec import json, structs

from app.http.errors import ErrorBody

Json = dict[str, Any]

_PARAMETER = re.compile(r"\{(\w+):\w+\}")
_EVENT = {"schema": {"type": "object", "properties": {"data": {"type": "string"}}, "required": ["data"]}}
_TEXT = {"schema": {"type": "string"}}


def document(routes: Sequence[HTTPRouteHandler]) -> Json:
    kinds = [ErrorBody, *(route.opt[key] for route in routes for key in ("takes", "gives") if key in route.opt)]
    references, components = json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    _loosen(components)
    contents = {kind: {"application/json": {"schema": each}} for kind, each in zip(kinds, references, strict=True)}
    paths: dict[str, Json] = {}
    for route in routes:
        (path,), (method,) = route.paths, route.http_methods
        paths.setdefault(_PARAMETER.sub(r"{\1}", path), {})[method.lower()] = _operation(route, path, contents)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Ponder", "version": version("ponder")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: HTTPRouteHandler, path: str, contents: dict[Any, Json]) -> Json:
    options = route.opt
    gives = contents[options["gives"]] if "gives" in options else {"text/plain": _TEXT}
    parameters = [{"name": name, "in": "path", "required": True, **_TEXT} for name in _PARAMETER.findall(path)]
    for field in structs.fields(options["query"]) if "query" in options else ():
        parameters.append({"name": field.name, "in": "query", "schema": json.schema(field.type)})
    operation: Json = {
        "operationId": f"{route.fn.__module__.rpartition('.')[2]}_{route.handler_name}",
        "description": route.fn.__doc__,
        "parameters": parameters,
        "security": [] if options.get("public") else [{"key": []}, {}],
        "responses": {
            "200": {
                "description": "Done.",
                "content": gives | ({"text/event-stream": _EVENT} if "streams" in options else {}),
            },
            "default": {"description": "Not done.", "content": gives if "public" in options else contents[ErrorBody]},
        },
    }
    if "takes" in options:
        operation["requestBody"] = {"required": True, "content": contents[options["takes"]]}
    return operation


def _loosen(components: Json) -> None:
    """Adds the shorthands that are spelt out before a body becomes a struct."""
    request = components["Request"]["properties"]
    for name in ("input", "conversation"):
        request[name] = {"anyOf": [{"type": "string"}, request[name]]}
