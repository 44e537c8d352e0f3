"""What every handler is given: the server's parts, and the caller, who has been let in."""

from dataclasses import dataclass

from app.http.access import Access, Caller
from app.turn.background import Background
from app.turn.service import Service


@dataclass(frozen=True)
class Parts:
    service: Service
    background: Background
    access: Access


@dataclass(frozen=True)
class Context:
    service: Service
    background: Background
    owner: str


def parts_of(caller: Caller) -> Parts:
    parts: Parts = caller.app.state.parts
    return parts


def admit(caller: Caller) -> Context:
    parts = parts_of(caller)
    return Context(parts.service, parts.background, parts.access.owner(caller))
