"""Stop strings. They end the answer only: one in the reasoning or in a call would cut off what was asked for."""

from collections.abc import Sequence

from reasoning.markers import any_of
from reasoning.scanner import Reading, Scanner


class Stops(Scanner[str]):
    def __init__(self, stops: Sequence[str]) -> None:
        super().__init__()
        self._pattern = any_of(stops)
        self.found = False

    def run(self) -> Reading[None]:
        self.found = (yield from self.until(self._pattern, self.emit)) is not None
