"""The routes under /v1/models. They load nothing."""

from typing import Any, Literal

from litestar import get
from litestar.params import FromPath
from msgspec import Struct

from app.http.context import admit
from app.http.transport import Connection, Reply, json_reply
from app.models.entry import Card, Entry
from app.models.slot import State
from app.turn.service import Service
from responses.errors import Unavailable

_CODEX_INSTRUCTIONS = (
    "You are a coding agent working in the user's project. Read the relevant files before you change them, make "
    "edits with apply_patch, run the project's checks when you can, and keep going until the task is done. "
    "Then say briefly what you changed."
)


class Listed(Struct, tag_field="object", tag="model"):
    id: str
    created: int
    max_model_len: int  # until the model has loaded, the most that it can be
    input_modalities: list[str]
    reasoning_efforts: tuple[str, ...]
    status: State | Literal["unloaded"]
    problem: str | None  # why the latest edit of its settings is not in use
    owned_by: str = "ponder"


class Listing(Struct, tag_field="object", tag="list"):
    """OpenAI's clients read `data`, and Codex reads `models`."""

    data: list[Listed]
    models: list[dict[str, Any]]


@get("/v1/models", gives=Listing)
async def list_models(request: Connection) -> Reply:
    """The models on offer."""
    service = admit(request).service
    await service.pool.catalog.refresh()
    cards = [
        (_listed(service, entry, card), card) for entry in service.pool.catalog.entries.values() if (card := entry.card)
    ]
    return json_reply(Listing([listed for listed, _ in cards], [_for_codex(*each) for each in cards]))


@get("/v1/models/{name:path}", gives=Listed)
async def retrieve_model(request: Connection, name: FromPath[str]) -> Reply:
    """One model."""
    service = admit(request).service
    entry = await service.pool.catalog.entry(name.removeprefix("/"))
    if not entry.card:
        raise Unavailable(f"{entry.name} cannot be served. {entry.problem}")
    return json_reply(_listed(service, entry, entry.card))


ROUTES = [list_models, retrieve_model]


def _listed(service: Service, entry: Entry, card: Card) -> Listed:
    slot, ready = service.pool.slots.get(card.source.weights), service.pool.last_ready.get(card.source.weights)
    context, sees = (ready.context_size, ready.sees) if ready else (card.context_size, card.sees)
    modalities = ["text", "image"] if sees else ["text"]
    status: State | Literal["unloaded"] = slot.state if slot else "unloaded"
    return Listed(entry.name, service.started_at, context, modalities, card.efforts, status, entry.problem or None)


def _for_codex(listed: Listed, card: Card) -> dict[str, object]:
    return {
        "slug": listed.id,
        "display_name": listed.id,
        "description": "A local model, served by Ponder.",
        "context_window": listed.max_model_len,
        "supported_reasoning_levels": [
            {"effort": effort, "description": effort.capitalize()} for effort in card.efforts
        ],
        "default_reasoning_level": card.source.settings.reasoning.effort,
        "base_instructions": _CODEX_INSTRUCTIONS,
        "apply_patch_tool_type": "freeform",
        "shell_type": "unified_exec",
        "truncation_policy": {"mode": "tokens", "limit": min(10_000, listed.max_model_len // 4)},  # of one tool result
        "input_modalities": listed.input_modalities,
        "experimental_supported_tools": [],
        "support_verbosity": False,
        "supported_in_api": True,
        "visibility": "list",
        "priority": 1,
    }
