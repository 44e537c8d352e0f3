"""Puts the routes together."""

from litestar import Litestar
from litestar.di import Provide

from app.http import chat, responses, status
from app.http.errors import error_reply
from app.turn.service import Service

MAX_BODY_BYTES = 64 << 20

_ROUTES = [
    responses.create_response,
    chat.create_completion,
    status.health,
    status.list_models,
    status.get_model,
]


def application(service: Service) -> Litestar:
    return Litestar(
        _ROUTES,
        dependencies={"service": Provide(lambda: service, sync_to_thread=False)},
        exception_handlers={Exception: error_reply},
        request_max_body_size=MAX_BODY_BYTES,
        logging_config=None,
        openapi_config=None,
    )
