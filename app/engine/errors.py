"""How the engine says what went wrong."""


class EngineError(Exception):
    """A failure whose message is written for the user."""

    @property
    def reason(self) -> str:
        return str(self)


def describe(error: BaseException) -> str:
    return error.reason if isinstance(error, EngineError) else f"{type(error).__name__}: {error}"
