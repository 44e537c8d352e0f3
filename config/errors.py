"""The error for anything that the operator has to mend before Ponder can serve."""


class ConfigError(Exception):
    """Its message is shown as it is, with no traceback."""
