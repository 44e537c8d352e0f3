"""Errors as clients see them."""

from msgspec import Struct


class Problem(Struct, frozen=True):
    type: str
    code: str
    message: str
    param: str | None = None


class ApiError(Exception):
    status = 500
    type = "server_error"
    code = "server_error"
    retry_after: int | None = None  # seconds

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.problem = Problem(self.type, code or self.code, message, param)


class Unexpected(ApiError):
    """Stands for an exception whose own message is not for clients."""

    def __init__(self) -> None:
        super().__init__("The server failed. Its log has the cause.")


class InvalidRequest(ApiError):
    status = 400
    type = "invalid_request_error"
    code = "invalid_value"


class NotFound(ApiError):
    status = 404
    type = "not_found"
    code = "not_found"


class Overloaded(ApiError):
    status = 429
    type = "too_many_requests"
    code = "rate_limit_exceeded"
    retry_after = 1


class Unavailable(ApiError):
    status = 503
    code = "model_unavailable"


class ContextExceeded(InvalidRequest):
    """Clients compact their history when they see this code."""

    code = "context_length_exceeded"

    def __init__(self, tokens: int, window: int, *, counted: bool = True) -> None:
        super().__init__(
            f"The prompt has {'' if counted else 'over '}{tokens} tokens, which leaves no room to answer in the "
            f"model's context window of {window} tokens.",
            param="input",
        )
