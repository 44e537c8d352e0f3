"""Puts the routes together, in a server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from litestar import Litestar
from litestar.config.cors import CORSConfig
from litestar.datastructures import State

from app.http import chat, conversations, responses, socket, status
from app.http.access import Access
from app.http.context import Parts
from app.http.errors import error_reply
from app.turn.background import Background
from app.turn.service import Service

MAX_BODY_BYTES = 64 << 20
DRAIN_SECONDS = 10


def http_server(service: Service, access: Access) -> uvicorn.Server:
    config = uvicorn.Config(
        _application(Parts(service, Background(service.store), access)),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws_max_size=MAX_BODY_BYTES,
        ws_ping_timeout=None,  # a client that is busy running a tool may not answer
        ws_per_message_deflate=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


def _application(parts: Parts) -> Litestar:
    @asynccontextmanager
    async def lifespan(_: Litestar) -> AsyncIterator[None]:
        expiry = asyncio.create_task(parts.service.store.expire_hourly())
        yield
        expiry.cancel()
        await parts.background.close()

    origins = list(parts.access.origins)
    return Litestar(
        [*responses.ROUTES, socket.connect, chat.create_completion, *conversations.ROUTES, *status.ROUTES],
        state=State({"parts": parts}),
        lifespan=[lifespan],
        exception_handlers={Exception: error_reply},
        cors_config=CORSConfig(allow_origins=origins) if origins else None,
        request_max_body_size=MAX_BODY_BYTES,
        logging_config=None,
        openapi_config=None,
    )
