"""Every failure as the spec's error body."""

import logging

from litestar.exceptions import HTTPException

from app.http.transport import Connection, Reply, json_reply
from responses.errors import ApiError, InvalidRequest, NotFound, Unexpected

log = logging.getLogger(__name__)


def error_reply(connection: Connection, error: Exception) -> Reply:
    known = as_api_error(error)
    return json_reply({"error": known.problem}, known.status)


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case RecursionError():
            return InvalidRequest("The request is nested too deeply.")
        case HTTPException(status_code=404):
            return NotFound("There is no such route.")
        case HTTPException(status_code=status) if status < 500:
            refusal = InvalidRequest(f"{error.detail}.")
            refusal.status = status
            return refusal
    log.error("A request failed", exc_info=error)
    return Unexpected()
