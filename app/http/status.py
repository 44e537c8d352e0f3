"""How the server is doing."""

import litestar
from litestar import get
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from app.http.context import admit, parts_of
from app.http.transport import Connection, Reply, json_reply
from app.models.pool import Status


class Health(Struct):
    status: Status


@get("/health", gives=Health, public=True)
async def health(request: Connection) -> Reply:
    """200 while requests can be served. 503 while an engine is restarting or stuck, or the server is stopping."""
    status = parts_of(request).service.pool.status
    return json_reply(Health(status), 200 if status == "ok" else 503)


@get("/metrics")
async def metrics(request: Connection) -> Reply:
    """Counts and timings, in Prometheus's text format."""
    text = generate_latest(admit(request).service.metrics.registry)
    return litestar.Response(text, headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})


ROUTES = [health, metrics]
