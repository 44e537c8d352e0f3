"""Puts the routes together, in a server that knows how to stop."""

import asyncio
import contextlib
import signal
import socket
from types import FrameType

import uvicorn
from litestar import Litestar
from litestar.config.cors import CORSConfig
from litestar.datastructures import State

from app.http import chat, conversations, models, pages, responses, status, websocket
from app.http.access import Access
from app.http.context import Parts
from app.http.errors import error_reply
from app.http.identity import identified
from app.turn.background import Background
from app.turn.service import Service
from responses.limits import MOST_BODY_BYTES

API = [*responses.ROUTES, chat.create_completion, *conversations.ROUTES, *models.ROUTES, *status.ROUTES]
FLUSH_SECONDS = 3  # for clients to read their last events


class Server(uvicorn.Server):
    """SIGTERM lets requests finish, for a while. Ctrl-C, or a second signal, fails them at once."""

    def __init__(self, service: Service, access: Access, drain_seconds: float = 0) -> None:
        self._parts = Parts(service, Background(service.store), access)
        self._drain_seconds = drain_seconds
        self._hurried = False
        self.application = _application(self._parts)
        config = uvicorn.Config(
            identified(self.application),
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws_max_size=MOST_BODY_BYTES,
            ws_ping_timeout=None,  # a client that is busy running a tool may not answer
            ws_per_message_deflate=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=FLUSH_SECONDS,
        )
        super().__init__(config)

    async def main_loop(self) -> None:
        expiry = asyncio.create_task(self._parts.service.store.expire_hourly())
        await super().main_loop()
        expiry.cancel()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._hurried = self.should_exit or sig != signal.SIGTERM
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """The port stays open meanwhile, so that a router hears from /health that it should look elsewhere."""
        pool = self._parts.service.pool
        pool.draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._drain_seconds):
                while pool.is_busy and not self._hurried:
                    await asyncio.sleep(0.05)
        await pool.close()
        await self._parts.background.close()
        await super().shutdown(sockets)


def _application(parts: Parts) -> Litestar:
    origins = list(parts.access.origins)
    cors = CORSConfig(allow_origins=origins, expose_headers=["x-request-id", "retry-after"])
    return Litestar(
        [*API, websocket.connect, *pages.routes(API)],
        state=State({"parts": parts}),
        exception_handlers={Exception: error_reply},
        cors_config=cors if origins else None,
        request_max_body_size=MOST_BODY_BYTES,
        logging_config=None,
        openapi_config=None,  # handlers read their own bodies, so Litestar could describe none
    )
