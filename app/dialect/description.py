"""A dialect in words, for `ponder inspect` and the playground."""

from collections.abc import Iterator

from msgspec import Struct, structs

from app.dialect.dialect import Dialect
from app.prompt.layout import Manners
from reasoning.effort import Switches
from reasoning.format import ReasoningFormat
from tools.syntax import Syntax


def sections(dialect: Dialect) -> Iterator[tuple[str, str, list[str]]]:
    """Each with its heading, where it came from, and its lines."""
    for heading, origin, lines in _sections(dialect):
        yield heading, origin, lines or ["nothing out of the ordinary"]


def _sections(dialect: Dialect) -> Iterator[tuple[str, str, list[str]]]:
    format, syntax = dialect.format, dialect.syntax
    defaults = [f"default pairs, at the start only: {' '.join(pair.opener for pair in format.defaults)}"]
    reasoning = _unusual(structs.replace(format, defaults=()), ReasoningFormat(defaults=()))
    yield "Reasoning", dialect.reasoning_origin, reasoning + defaults * bool(format.defaults)
    yield "Tool calls", dialect.syntax_origin, [f"shape: {syntax.shape}", *_unusual(syntax, Syntax(call=""))]
    yield "Switches", "trying the template's variables", _unusual(dialect.switches, Switches())
    yield "History", "trying conversations on the template", _unusual(dialect.manners, Manners())
    yield "Stop tokens", "the model's configuration and its template", [" ".join(dialect.stop_tokens)]


def _unusual(value: Struct, usual: Struct) -> list[str]:
    return [f"{name}: {field!r}" for name, field in structs.asdict(value).items() if field != getattr(usual, name)]
