"""What the server has to offer, and whether it can offer it now."""

from litestar import get
from litestar.di import NamedDependency

from app.http.transport import Reply, json_reply
from app.turn.service import Service


@get("/health")
async def health(service: NamedDependency[Service]) -> Reply:
    alive = service.model.engine.alive
    return json_reply({"status": "ok" if alive else "unavailable"}, 200 if alive else 503)


@get("/v1/models")
async def list_models(service: NamedDependency[Service]) -> Reply:
    return json_reply({"object": "list", "data": [_entry(service)]})


@get("/v1/models/{name:path}")
async def get_model(service: NamedDependency[Service]) -> Reply:
    return json_reply(_entry(service))


def _entry(service: Service) -> dict[str, object]:
    model = service.model
    return {
        "id": model.profile.name,
        "object": "model",
        "created": service.started_at,
        "owned_by": "ponder",
        "max_model_len": model.engine.ready.context_size,
    }
