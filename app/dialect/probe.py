"""Asks a template questions, by rendering conversations of made-up words."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import regex
from msgspec import Struct, structs

from app.prompt.layout import Layout
from app.prompt.template import Refused
from app.prompt.turns import Turn
from reasoning.effort import Variables
from reasoning.markers import GAP, common_prefix, loosely
from tools.learn import KEYS, NAMES

QUESTION = Turn("user", "qzquestion")

_NOON = datetime(2000, 1, 1, 12)
_PROPERTIES = {key: {"type": "string", "description": "A value."} for key in KEYS}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": list(KEYS)}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A qztool.", "parameters": _PARAMETERS}}
    for name in NAMES
]


class Probe(Struct, frozen=True):
    layout: Layout
    variables: Variables
    stop_tokens: tuple[str, ...]

    def assuming(self, **manners: Any) -> Self:
        layout = structs.replace(self.layout, manners=structs.replace(self.layout.manners, **manners))
        return structs.replace(self, layout=layout)

    def given(self, variables: Variables) -> Self:
        return structs.replace(self, variables=self.variables | variables)

    def render(self, turns: Sequence[Turn], *, tools: bool | None = None, generate: bool = True) -> str | None:
        """Unless it is said, tools are offered where there are calls."""
        offered = TOOLS if (any(turn.calls for turn in turns) if tools is None else tools) else []
        try:
            return self.layout.render(turns, offered, self.variables, generate=generate, now=_NOON)
        except Refused:
            return None

    def shows(self, turns: Sequence[Turn], *words: str, tools: bool | None = None) -> bool:
        """The prompt has all the words, in this order."""
        prompt = self.render(turns, tools=tools)
        return prompt is not None and regex.search("(?s)" + ".*?".join(words), prompt) is not None

    def prompt_tail(self, *, tools: bool = False) -> str:
        return (self.render([QUESTION], tools=tools) or "").rpartition(QUESTION.text)[2]

    def turn_tail(self, turn: Turn, *, tools: bool = False) -> str:
        return (self.render([QUESTION, turn], tools=tools or None, generate=False) or "").rpartition(QUESTION.text)[2]

    def written(self, turn: Turn, *, tools: bool = False) -> tuple[str, str]:
        """The turn as the template renders it: the part that a prompt has too, and what the model writes."""
        tail = self.turn_tail(turn, tools=tools)
        prompt = self.prompt_tail(tools=tools or bool(turn.calls))
        shared = common_prefix(prompt, tail)
        # Some templates space a past turn's header differently from the prompt's.
        if (header := regex.match(GAP + loosely(prompt), tail)) and header.end() > len(shared):
            shared = header[0] + common_prefix(prompt[len(prompt.rstrip()) :], tail[header.end() :])
        last_word = max((word.end() for word in regex.finditer(r"qz[a-z]+", tail)), default=len(shared))
        stops = (tail.find(stop, last_word) for stop in self.stop_tokens)
        return shared, tail[len(shared) : min((at for at in stops if at >= 0), default=None)]
