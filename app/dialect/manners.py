"""Learns what a template can take: for each habit, the first way that loses no word of a small conversation."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import regex

from app.dialect.probe import QUESTION, Probe
from app.prompt.turns import Turn
from reasoning.learn import ANSWER, THOUGHT
from tools.learn import KEYS, NAMES
from tools.syntax import Invocation

_SYSTEM, _LATER = Turn("system", "qzsystem"), Turn("user", "qzlater")
_ANSWER = Turn("assistant", ANSWER)
_CALLS = [Invocation(NAMES[0], {KEYS[0]: "qzvalue"}), Invocation(NAMES[1], {KEYS[0]: "qzother"})]
_ROUND = Turn("assistant", calls=_CALLS[:1], results={0: "qzresult"})
_BOTH = Turn("assistant", calls=_CALLS, results={0: "qzresult", 1: "qzsecond"})
_CALL_WORDS = (QUESTION.text, "qzvalue")

_GIVEN = {"raise_exception", "strftime_now", "documents"}
_THOUGHT_FIELD = regex.compile(r"[a-z_]*(?:think|thought|reason|tool_plan)[a-z_]*")


def thought_fields(probe: Probe) -> tuple[str, ...]:
    """The names under which the template might look for a turn's reasoning."""
    return tuple(sorted(filter(_THOUGHT_FIELD.fullmatch, probe.layout.template.strings)))


def learn_basics(probe: Probe) -> Probe:
    """What it takes to render anything at all."""
    template = probe.layout.template
    unset = tuple(sorted(template.variables - template.special_tokens.keys() - _GIVEN))
    forms = product(((), unset), (False, True), ("none", "empty"))
    options = ({"blanks": b, "content_parts": c, "no_tools": n} for b, c, n in forms)
    probe = _first(probe, options, [QUESTION], [QUESTION.text]) or probe
    options = ({"needs_thought": needs, "thought_fields": thought_fields(probe) * needs} for needs in (False, True))
    probe = _first(probe, options, [QUESTION, _ANSWER, _LATER], [ANSWER]) or probe
    options = ({"no_answer": text} for text in ("", " ", "(no answer)"))
    return _first(probe, options, [QUESTION, Turn("assistant"), _LATER], [_LATER.text]) or probe


def learn_manners(probe: Probe) -> Probe:
    probe = _learn_calls(probe.assuming(shows_tools=probe.shows([QUESTION], "qztool", tools=True)))
    thinking = [Turn("assistant", ANSWER, THOUGHT), Turn("assistant", "", THOUGHT, _CALLS[:1])]
    fields = [
        field
        for field in thought_fields(probe)
        if any(THOUGHT in probe.assuming(thought_fields=(field,)).turn_tail(turn) for turn in thinking)
    ]
    probe = probe.assuming(thought_fields=tuple(fields))

    said = Turn("assistant", ANSWER, THOUGHT, _CALLS[:1], _ROUND.results)
    # Mistral's older templates move the system message to the last user's turn, and lose it in a tool loop.
    sequels: tuple[list[Turn], ...] = ([], [_ROUND], [_ANSWER, _LATER])
    system = all(probe.shows([_SYSTEM, QUESTION, *rest], _SYSTEM.text, QUESTION.text) for rest in sequels)
    probe = probe.assuming(system=system)
    alone = probe.shows([_SYSTEM], _SYSTEM.text) and (
        probe.shows([_SYSTEM], "qztool", tools=True) or not probe.layout.manners.shows_tools
    )
    late = Turn("system", "qznote")
    return probe.assuming(
        shows_tools=all(probe.shows([QUESTION, *rest], "qztool", tools=True) for rest in sequels),
        text_with_calls=probe.shows([QUESTION, said], QUESTION.text, ANSWER, "qzvalue"),
        repeats_user=probe.shows([QUESTION, _LATER], QUESTION.text, _LATER.text),
        calls_need_tools=not probe.shows([QUESTION, _ROUND], *_CALL_WORDS, tools=False),
        needs_user=not (alone and probe.shows([_ANSWER, QUESTION], ANSWER, QUESTION.text)),
        user_after_result=probe.shows([QUESTION, _ROUND, _LATER], "qzresult", _LATER.text),
        late_system=system
        and probe.shows([_SYSTEM, QUESTION, _ANSWER, late, _LATER], _SYSTEM.text, ANSWER, late.text, _LATER.text)
        and probe.shows([QUESTION, _ROUND, late], "qzresult", late.text),
    )


def _learn_calls(probe: Probe) -> Probe:
    forms = product(("{id}", "functions.{name}:{index}"), ("", None, " "), (False, True))
    ways = (probe.assuming(call_id=i, no_content=c, string_arguments=s) for i, c, s in forms)
    native = next(filter(_renders_call, ways), None)
    probe = native or probe.assuming(renders_calls=False)

    # A template that knows nothing of tools may still print any role, but its model has never seen that one.
    roles = ("tool", "function", "ipython", "observation") if native or probe.layout.manners.shows_tools else ()
    results = [{"result_role": role, "result_parts": parts} for role, parts in product(roles, (False, True))]
    probe = _first(probe, results, [QUESTION, _ROUND], (*_CALL_WORDS, "qzresult")) or probe.assuming(result_role="user")
    words = (*_CALL_WORDS, "qzother", "qzresult", "qzsecond")
    return probe.assuming(parallel_calls=probe.shows([QUESTION, _BOTH], *words))


def _renders_call(probe: Probe) -> bool:
    """Arguments given in the wrong form come out as JSON inside a string, or as Python's repr."""
    tail = probe.turn_tail(Turn("assistant", calls=_CALLS[:1]))
    garbled = f'\\"{KEYS[0]}' in tail or (f"{{'{KEYS[0]}" in tail and not probe.layout.manners.string_arguments)
    return NAMES[0] in tail and "qzvalue" in tail and not garbled


def _first(
    probe: Probe, options: Iterable[dict[str, Any]], turns: Sequence[Turn], words: Sequence[str]
) -> Probe | None:
    ways = (probe.assuming(**option) for option in options)
    return next((way for way in ways if way.shows(turns, *words)), None)
