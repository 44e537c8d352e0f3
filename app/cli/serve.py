"""`ponder serve`: loads the model, says how to reach it, and serves until it is stopped."""

import asyncio
import contextlib
import gc
import json
import logging
import os
import socket
import sys
from functools import partial

import uvicorn
from rich.console import Console

from app.dialect.check import self_check
from app.engine.client import Engine, EngineError
from app.http.access import Access, is_loopback
from app.http.application import http_server
from app.models.locate import Source
from app.models.model import Model, Profile
from app.models.recovery import keep_running
from app.store.home import Home
from app.store.store import Store
from app.turn.service import Service
from config.errors import ConfigError
from config.settings import ServerSettings

log = logging.getLogger(__name__)


def serve(source: Source, worker: str = "app.engine.worker") -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("app").setLevel(logging.INFO)
    profile = Profile.read(source)
    for problem in self_check(profile.template, profile.dialect):
        log.warning("The self-check of the model's dialect failed. %s", problem)
    loop = uvicorn.Config("", log_config=None).get_loop_factory()  # uvloop where there is one
    server = source.settings.server
    keys = [key.strip() for key in os.environ.get("PONDER_API_KEYS", "").split(",") if key.strip()]
    if not keys and not is_loopback(server.host):
        raise ConfigError(f"Others could reach the server at {server.host}. Set PONDER_API_KEYS to allow that.")
    listener, store = bind(server), Store(Home(), server.retention_days)
    with listener, contextlib.suppress(KeyboardInterrupt), asyncio.Runner(loop_factory=loop) as runner:
        runner.run(_run(source, profile, listener, store, Access(keys, server.cors_origins), worker))


def bind(settings: ServerSettings) -> socket.socket:
    """Before the model loads, so that a port in use is no reason to load it twice."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio's own loop would not
    return listener


async def _run(
    source: Source, profile: Profile, listener: socket.socket, store: Store, access: Access, worker: str
) -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    start = partial(Engine.start, source.path, source.settings.engine, worker)
    try:
        with console.status(f"Loading {source.name}"):
            model = Model(profile, await start())
    except EngineError as error:
        raise ConfigError(error.reason) from None
    recovery = asyncio.create_task(keep_running(model, start))
    try:
        service = Service(model, store)
        gc.freeze()  # or each full collection would walk all that the libraries have made, for tens of ms
        sys.setswitchinterval(0.0005)  # a thread that renders a long prompt must let the streams through
        console.print(_greeting(model, listener, access))
        await http_server(service, access).serve([listener])
    finally:
        recovery.cancel()
        await asyncio.wait([recovery])
        await model.engine.close()
        store.close()


def _greeting(model: Model, listener: socket.socket, access: Access) -> str:
    host, port, *_ = listener.getsockname()
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
    ready, body = model.engine.ready, json.dumps({"input": "Why is the sky blue?"})
    key = " -H 'authorization: Bearer KEY'" * access.needs_key
    return (
        f"Ponder is serving {model.profile.name} at {url}\n"
        f"  device   {ready.device}\n"
        f"  context  {ready.context_size:,} tokens, in a cache of {ready.cache_size:,}\n\n"
        f"  curl {url}/responses{key} -H 'content-type: application/json' -d '{body}'\n"
    )
