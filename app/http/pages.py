"""The pages for people: the playground, and the API's reference. They hold nothing private, so they need no key."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2
import litestar
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath

from app.http import openapi
from app.http.transport import Reply, json_reply
from responses.errors import NotFound

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Even a slip in the page could then run no model's text, nor send it anywhere.
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def routes(api: Sequence[HTTPRouteHandler]) -> list[HTTPRouteHandler]:
    document = cache(lambda: openapi.document(api))
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}

    @get("/", public=True)
    async def playground() -> Reply:
        return _page(files["playground.html"].read_bytes(), ".html")

    @get("/static/{name:str}", public=True)
    async def static(name: FromPath[str]) -> Reply:
        if name not in files:
            raise NotFound("There is no such file.")
        return _page(files[name].read_bytes(), files[name].suffix)

    @get("/openapi.json", public=True)
    async def specification() -> Reply:
        return json_reply(document())

    @get("/docs", public=True)
    async def reference() -> Reply:
        template = jinja2.Template((_STATIC / "reference.jinja").read_text(encoding="utf-8"), autoescape=True)
        return _page(template.render(document()).encode(), ".html")

    return [playground, static, specification, reference]


def _page(content: bytes, suffix: str) -> Reply:
    return litestar.Response(content, media_type=_TYPES[suffix], headers=_HEADERS)
