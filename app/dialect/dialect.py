"""Everything that is particular to a model, as one frozen value."""

from msgspec import Struct

from app.prompt.layout import Manners
from reasoning.effort import Switches
from reasoning.format import ReasoningFormat
from tools.syntax import Syntax


class Dialect(Struct, frozen=True):
    format: ReasoningFormat
    syntax: Syntax
    switches: Switches
    manners: Manners
    stop_tokens: tuple[str, ...]
    explains_calls: bool  # Ponder tells the model how to write a call, because the template does not
    reasoning_origin: str
    syntax_origin: str
