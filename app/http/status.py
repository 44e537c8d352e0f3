"""What the server has to offer, and whether it can offer it now."""

from litestar import get

from app.http.context import admit, parts_of
from app.http.transport import Connection, Reply, json_reply
from app.models.model import Model
from app.turn.service import Service

_CODEX_INSTRUCTIONS = (
    "You are a coding agent working in the user's project. Read the relevant files before you change them, make "
    "edits with apply_patch, run the project's checks when you can, and keep going until the task is done. "
    "Then say briefly what you changed."
)


@get("/health")
async def health(request: Connection) -> Reply:
    alive = parts_of(request).service.model.engine.alive
    return json_reply({"status": "ok" if alive else "unavailable"}, 200 if alive else 503)


@get("/v1/models")
async def list_models(request: Connection) -> Reply:
    """OpenAI's clients read `data`, and Codex reads `models`."""
    service = admit(request).service
    return json_reply({"object": "list", "data": [_entry(service)], "models": [_for_codex(service.model)]})


@get("/v1/models/{name:path}")
async def retrieve_model(request: Connection) -> Reply:
    return json_reply(_entry(admit(request).service))


ROUTES = [health, list_models, retrieve_model]


def _entry(service: Service) -> dict[str, object]:
    model = service.model
    return {
        "id": model.profile.name,
        "object": "model",
        "created": service.started_at,
        "owned_by": "ponder",
        "max_model_len": model.engine.ready.context_size,
    }


def _for_codex(model: Model) -> dict[str, object]:
    profile, context = model.profile, model.engine.ready.context_size
    switches = profile.dialect.switches
    levels = switches.levels if switches.shortens_thinking else ("low", "medium", "high")
    efforts = ("none", *levels) if profile.dialect.format.own_pair else ()
    return {
        "slug": profile.name,
        "display_name": profile.name,
        "description": "A local model, served by Ponder.",
        "context_window": context,
        "supported_reasoning_levels": [{"effort": effort, "description": effort.capitalize()} for effort in efforts],
        "default_reasoning_level": profile.settings.reasoning.effort,
        "base_instructions": _CODEX_INSTRUCTIONS,
        "apply_patch_tool_type": "freeform",
        "shell_type": "unified_exec",
        "truncation_policy": {"mode": "tokens", "limit": min(10_000, context // 4)},  # of one tool result
        "input_modalities": ["text"],
        "experimental_supported_tools": [],
        "support_verbosity": False,
        "supported_in_api": True,
        "visibility": "list",
        "priority": 1,
    }
