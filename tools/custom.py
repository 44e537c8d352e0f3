"""A custom tool's input, taken out of the one-argument call that the model wrote."""

from reasoning.markers import GAP, NEVER
from reasoning.scanner import Reading, Scanner
from responses.pieces import Arguments
from tools.values import Values


class CustomInput(Scanner[Arguments]):
    """Streams the first argument if it is a string, whatever its key; otherwise the JSON as it is."""

    def run(self) -> Reading[None]:
        def out(text: str) -> None:
            self.emit(Arguments(text))

        if (yield from self.take(rf'\{{{GAP}"\w{{1,64}}":{GAP}"')):
            yield from Values(self).string('"', out)
        elif not (yield from self.take(r"\{\}")):
            yield from self.until(NEVER, out)
