"""`ponder serve`: finds the models, says how to reach them, and serves until it is stopped."""

import asyncio
import contextlib
import gc
import json
import logging
import os
import shlex
import socket
import sys
from pathlib import Path

import uvicorn
from rich.console import Console

from app.engine.client import Engine
from app.http.access import Access, is_loopback
from app.http.application import Server
from app.models.catalog import Catalog
from app.models.pool import Pool
from app.store.store import Store, backend_of_environment
from app.turn.service import Service
from app.watch import logs
from config.errors import ConfigError
from config.files import Layer, read_layer
from config.layers import combine
from config.settings import ServerSettings, Settings
from responses.errors import Unavailable

log = logging.getLogger(__name__)


def serve(model: str | None, config: Path | None, flags: Layer, worker: str = "app.engine.worker") -> None:
    settings = combine([read_layer(config, Settings) if config else {}, flags]).server
    logs.set_up(settings.log_format)
    keys = [key.strip() for key in os.environ.get("PONDER_API_KEYS", "").split(",") if key.strip()]
    if not keys and not is_loopback(settings.host):
        raise ConfigError(f"Others could reach the server at {settings.host}. Set PONDER_API_KEYS to allow that.")
    loop = uvicorn.Config("", log_config=None).get_loop_factory()  # uvloop where there is one
    with (
        contextlib.suppress(KeyboardInterrupt),
        bind(settings) as listener,
        contextlib.closing(Store(backend_of_environment(), settings.retention_days)) as store,
        asyncio.Runner(loop_factory=loop) as runner,
    ):
        catalog = Catalog.open(model, config, flags, settings.max_loaded)
        runner.run(_run(catalog, store, listener, Access(keys, settings.cors_origins), settings, worker))


def bind(settings: ServerSettings) -> socket.socket:
    """Before the model loads, so that a port in use is no reason to load it twice."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {settings.host}:{settings.port}: {cause}. See --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio's own loop would not
    return listener


async def _run(
    catalog: Catalog, store: Store, listener: socket.socket, access: Access, settings: ServerSettings, worker: str
) -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True, quiet=settings.log_format == "json")
    pool = Pool(
        catalog, lambda weights: Engine.start(weights.folder, weights.settings, worker, settings.log_format), settings
    )
    try:
        if len(catalog.offered) == 1:
            with console.status(f"Loading {_names(catalog)[0]}"):
                await _load(pool)
        server = Server(Service(pool, store, settings.image_hosts), access, settings.drain_seconds)
        gc.freeze()  # or each full collection would walk all that the libraries have made, for tens of ms
        sys.setswitchinterval(0.0005)  # a thread that renders a long prompt must let the streams through
        host, port, *_ = listener.getsockname()
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        console.print(_greeting(pool, url, access))
        if console.quiet:
            log.info("serving", extra={"fields": {"url": url, "models": _names(catalog)}})
        await server.serve([listener])
    finally:
        await pool.close()


async def _load(pool: Pool) -> None:
    (lease,) = pool.request(next(iter(pool.catalog.offered)))
    try:
        await lease.wait()
    except Unavailable as error:
        raise ConfigError(str(error)) from None
    lease.release()


def _names(catalog: Catalog) -> list[str]:
    return [name for name, entry in catalog.entries.items() if entry.card]


def _greeting(pool: Pool, url: str, access: Access) -> str:
    names = _names(pool.catalog)
    facts = {} if len(names) == 1 else {"models": ", ".join(names)}
    for ready in pool.last_ready.values():
        facts |= {
            "device": ready.device,
            "context": f"{ready.context_size:,} tokens, in a cache of {ready.cache_size:,}",
        }
    facts["playground"] = url
    body = json.dumps({"model": names[0], "input": "Why is the sky blue?"})
    key = " -H 'authorization: Bearer KEY'" * access.needs_key
    return (
        f"Ponder is serving {names[0] if len(names) == 1 else f'{len(names)} models'} at {url}/v1\n"
        + "".join(f"  {name:<11} {fact}\n" for name, fact in facts.items())
        + f"\n  curl {url}/v1/responses{key} -H 'content-type: application/json' -d {shlex.quote(body)}\n"
    )
