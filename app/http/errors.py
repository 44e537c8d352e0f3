"""Every failure as the spec's error body."""

import logging

from litestar.exceptions import HTTPException, InternalServerException
from msgspec import Struct

from app.http.context import parts_of
from app.http.transport import ClientLeft, Connection, Reply, json_reply
from app.turn.run import Failed
from responses import limits
from responses.errors import ApiError, InvalidRequest, NotFound, Problem, Unexpected

log = logging.getLogger(__name__)


class ErrorBody(Struct):
    error: Problem


def error_reply(connection: Connection, error: Exception) -> Reply:
    known = as_api_error(error)
    if not isinstance(known, Failed):  # that has had its line
        parts_of(connection).service.metrics.refused(known)
    reply = json_reply(ErrorBody(known.problem), known.status)
    if known.retry_after:
        reply.set_header("retry-after", str(known.retry_after))
    return reply


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case RecursionError():
            return InvalidRequest("The request is nested too deeply.")
        case HTTPException(status_code=404):
            return NotFound("There is no such route.")
        case HTTPException(status_code=413):
            refusal = limits.exceeded(f"The body is larger than {limits.MOST_BODY_BYTES >> 20} MiB.")
            refusal.status = 413
            return refusal
        case InternalServerException(detail="client disconnected prematurely"):
            return ClientLeft("The client left.")
        case HTTPException(status_code=status) if status < 500:
            refusal = InvalidRequest(f"{error.detail}.")
            refusal.status = status
            return refusal
    log.error("A request failed", exc_info=error)
    return Unexpected()
