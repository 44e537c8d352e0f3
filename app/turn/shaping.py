"""Shapes a reader's pieces to the request: stop strings, tools under the client's names, and early endings."""

from app.turn.plan import Plan
from app.turn.stops import Stops
from responses.items import Phase
from responses.pieces import Arguments, Call, Close, Piece, Text, Thought
from tools.custom import CustomInput


class Shaper:
    """`done` is set when a stop string, the last call allowed or `yielding` ends the turn before the model does."""

    def __init__(self, plan: Plan) -> None:
        self.done = False
        self.yielding = False  # ends the turn with the open item, unless a call has been made
        self.yielded = False
        self.in_call = False
        self._plan = plan
        self._keeps_thoughts = not plan.model.profile.settings.reasoning.strip_reasoning_only
        self._stop_strings = plan.request.stops
        self._stops: Stops | None = None
        self._custom: CustomInput | None = None
        self._phase: Phase | None = None
        self._calls = 0

    def shape(self, pieces: list[Piece]) -> list[Piece]:
        shaped: list[Piece] = []
        for piece in pieces:
            if self.done:
                break
            match piece:
                case Text(text, phase) if self._stop_strings:
                    self._stops, self._phase = self._stops or Stops(self._stop_strings), phase
                    shaped += [Text(part, phase) for part in self._stops.feed(text)]
                    self.done = self._stops.found
                case Arguments(text) if self._custom:
                    shaped += self._custom.feed(text)
                case Text() | Arguments():
                    shaped.append(piece)
                case Thought():
                    shaped += self.flush()
                    if self._keeps_thoughts and not self.done:
                        shaped.append(piece)
                case Call():
                    shaped += self.flush()
                    if not self.done:
                        shaped.append(self._begin(piece))
                case Close():
                    shaped += [*self.flush(), piece]
                    self.in_call = False
                    self.yielded = self.yielding and not self._calls and not self.done
                    self.done |= self.yielded or self._calls == self._plan.demand.most_calls
        return shaped

    def flush(self, *, cut: bool = False) -> list[Piece]:
        """The open item is over, so what was held back for it is let go."""
        stops, custom, self._stops, self._custom = self._stops, self._custom, None, None
        if stops and not stops.found:
            parts = stops.finish(cut=cut)
            self.done = stops.found
            return [Text(part, self._phase) for part in parts]
        return list(custom.finish(cut=cut)) if custom else []

    def _begin(self, call: Call) -> Call:
        function = self._plan.toolbox.find(call.name)
        call = function.call if function else call
        self._custom = CustomInput() if call.custom else None
        self.in_call, self._calls = True, self._calls + 1
        return call
