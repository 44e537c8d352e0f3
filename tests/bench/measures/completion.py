"""The constrained requests of `guarantees`, at full length."""

from tests.bench.figures import Figure
from tests.bench.guarantees import completed
from tests.server import Server


def guarantees(arena):
    """200 constrained requests at temperature 1; an invalid result fails it. Only when named."""
    count, server = arena.size(200), Server(arena.folder("plain").path, arena.directory / "home-guarantees")
    try:
        yield Figure(f"Constrained requests that complete, all valid, of {count}", "", [completed(server, count)])
    finally:
        server.close()
