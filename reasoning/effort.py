"""A template's switch for thinking and its levels of effort: learning them, and setting them for a request."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, get_args

import regex
from msgspec import Struct

from config.settings import Effort

Variables = dict[str, Any]
# A prompt rendered with these variables. None: the template refuses them.
Render = Callable[[Variables], str | None]

EFFORTS: tuple[Effort, ...] = get_args(Effort)

_ABOUT_THINKING = regex.compile(r"think|thought|reason|effort")
_ABOUT_HISTORY = regex.compile(r"preserve|keep|retain|drop|clear|truncate|strip|history|render")
_NEGATED = regex.compile(r"skip|disable|(?<![a-z])no(?![a-z])|nothink")
_ABOUT_LEVEL = regex.compile(r"effort|strength|level|depth")
_OFF_WORDS = ("none", "no_think", "nothink", "off", "disabled", "chat", "instruct", "false")
_ON_WORDS = ("thinking", "think", "on", "enabled", "true")


class Switches(Struct, frozen=True):
    on: Variables = {}
    off: Variables = {}
    effort: str = ""  # the variable that takes a level
    levels: tuple[Effort, ...] = ()
    preserve: Variables = {}  # keeps the reasoning of earlier turns
    forget: Variables = {}

    @property
    def shortens_thinking(self) -> bool:
        """The template has a way of its own to ask for less thought, so budgets are not needed."""
        return any(EFFORTS.index(level) < EFFORTS.index("high") for level in self.levels)

    def variables(self, thinks: bool | None, effort: Effort | None, chosen: Mapping[Effort, object]) -> Variables:
        """`chosen` holds the levels that the YAML gives for some efforts, in place of the nearest."""
        if thinks is False:
            return self.off or self._level("none")
        level = {self.effort: chosen[effort]} if effort in chosen and effort else self._level(effort)
        return (self.on if thinks else {}) | level

    def _level(self, effort: Effort | None) -> Variables:
        if not effort or not self.levels:
            return {}
        wanted = EFFORTS.index(effort)
        return {self.effort: min(reversed(self.levels), key=lambda level: abs(EFFORTS.index(level) - wanted))}


def learn_switches(
    names: Collection[str], words: Collection[str], prompt: Render, history: Render, thought: str
) -> Switches:
    """`names` are the template's variables and `words` its strings. `history` renders an old turn's `thought`."""
    about = sorted(filter(_ABOUT_THINKING.search, names), key=lambda n: (n != "enable_thinking", len(n), n))
    switches = [name for name in about if not _ABOUT_HISTORY.search(name)]
    on, off = next(filter(None, (_switch(name, words, prompt) for name in switches)), ({}, {}))

    effort, levels = "", tuple[Effort, ...]()
    for name in filter(_ABOUT_LEVEL.search, switches):
        if levels := _levels(name, words, lambda variables: prompt(on | variables)):
            effort = name
            break

    preserve, forget = dict[str, Any](), dict[str, Any]()
    for name in filter(_ABOUT_HISTORY.search, about):
        values = (True, False, *(word for word in ("all", "always") if word in words))
        shown = {value: thought in (history(on | {name: value}) or "") for value in values}
        if len(set(shown.values())) == 2:
            preserve, forget = ({name: pick(shown, key=shown.__getitem__)} for pick in (max, min))
    return Switches(on, off, effort, levels, preserve, forget)


def _switch(name: str, words: Collection[str], prompt: Render) -> tuple[Variables, Variables] | None:
    pairs: list[tuple[Any, Any]]
    if "budget" in name:
        pairs = [(None, 0)]
    elif _ABOUT_LEVEL.search(name):
        pairs = [("high", word) for word in _OFF_WORDS if word in words]
    else:
        pairs = [(on, off) for on in _ON_WORDS for off in _OFF_WORDS if on in words and off in words]
        pairs.insert(0, (False, True) if _NEGATED.search(name) else (True, False))
    for on_value, off_value in pairs:
        on, off = {} if on_value is None else {name: on_value}, {name: off_value}
        with_on, with_off = prompt(on), prompt(off)
        if with_on and with_off and with_on != with_off and _means_it(name, on_value, prompt):
            return on, off
    return None


def _means_it(name: str, value: object, prompt: Render) -> bool:
    """A template that merely prints a variable would print True too, where it expects a word."""
    return not isinstance(value, bool) or "qzword" not in (prompt({name: "qzword"}) or "")


def _levels(name: str, words: Collection[str], prompt: Render) -> tuple[Effort, ...]:
    prompts = {level: text for level in EFFORTS[1:] if (text := prompt({name: level}))}
    if len({prompt({}), *prompts.values()}) < 2 and len(prompts) in (0, len(EFFORTS) - 1):
        return ()
    # A template that prints whatever it is given was trained on the usual three.
    prints = "qzword" in (prompt({name: "qzword"}) or "")
    usual = ("low", "medium", "high") if prints else ("high",)
    return tuple(level for level in prompts if level in words or level in usual)
