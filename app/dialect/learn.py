"""Builds a dialect: learnt from the template, then overridden by the settings."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec import structs

from app.dialect.check import UNREADABLE, reads_back
from app.dialect.dialect import Dialect
from app.dialect.manners import learn_basics, learn_manners, thought_fields
from app.dialect.probe import QUESTION, Probe
from app.prompt.layout import Layout, Manners
from app.prompt.template import Template
from app.prompt.turns import Turn
from config.errors import ConfigError
from config.settings import ModelSettings, ReasoningSettings, ToolSettings
from reasoning import presets as reasoning_presets
from reasoning.effort import Switches, learn_switches
from reasoning.format import THINK, Pair, ReasoningFormat
from reasoning.learn import ANSWER, THOUGHT, Samples, learn_format
from reasoning.markers import markers
from tools import presets as tool_presets
from tools.learn import KEYS, NAMES, learn_syntax, syntax_in_instructions
from tools.syntax import Invocation, Syntax

T = TypeVar("T")

_THINKING_TURN = Turn("assistant", ANSWER, THOUGHT)
_RENDERED, _DESCRIBED = "the template's rendering", "the template's instructions"
_UNSHOWN = "Ponder's default: the template shows no calls"


def learn_dialect(template: Template, stop_tokens: Sequence[str], settings: ModelSettings) -> Dialect:
    layout = Layout(template, Manners(), ReasoningFormat(), tool_presets.HERMES)
    # The settings' own variables may be the switch, set to off.
    probe = learn_basics(Probe(layout, settings.template.kwargs, tuple(stop_tokens)))
    switches = _learn_switches(probe)
    thinking = learn_manners(probe.given(switches.on))
    thinking = structs.replace(thinking, stop_tokens=(*stop_tokens, *_turn_ends(thinking)))

    learnt, reasoning_origin = learn_format(_samples(thinking, switches))
    format, reasoning_origin = _override_format(learnt, reasoning_origin, settings.reasoning)
    syntax, syntax_origin = _override_syntax(*_learn_syntax(thinking, learnt), settings.tools)

    manners = thinking.layout.manners
    # Reasoning that no field brings back is written inline where the model cannot do without it.
    needs_thought = settings.reasoning.prompted or format.calls_inside or "thinking" in template.strings
    manners = structs.replace(
        manners,
        renders_calls=manners.renders_calls and syntax_origin not in (_DESCRIBED, _UNSHOWN, UNREADABLE),
        thought_inline=needs_thought and not manners.thought_fields,
    )
    knows_syntax = syntax_origin not in (_UNSHOWN, UNREADABLE) and manners.shows_tools
    return Dialect(
        format,
        syntax,
        switches,
        manners,
        thinking.stop_tokens,
        not knows_syntax,
        reasoning_origin,
        syntax_origin,
    )


def _learn_switches(probe: Probe) -> Switches:
    template = probe.layout.template
    history = [QUESTION, _THINKING_TURN, Turn("user", "qzlater")]
    remembering = probe.assuming(thought_fields=thought_fields(probe))
    return learn_switches(
        template.variables,
        template.strings,
        lambda variables: probe.given(variables).render([QUESTION]),
        lambda variables: remembering.given(variables).render(history),
        THOUGHT,
    )


def _samples(probe: Probe, switches: Switches) -> Samples:
    modes = ({}, switches.off, *({switches.effort: level} for level in switches.levels))
    turn = probe.written(_THINKING_TURN)[1]
    with_call = probe.written(Turn("assistant", ANSWER, calls=[Invocation(NAMES[0], {})]))[1]
    return Samples(
        source=probe.layout.template.source,
        instructions=probe.render([QUESTION]) or "",
        prompts=tuple(probe.given(variables).prompt_tail() for variables in modes),
        thought_and_answer=turn if THOUGHT in turn else None,
        answers=tuple(probe.written(Turn("assistant", ANSWER), tools=tools)[1] for tools in (False, True)),
        aside=with_call.partition(ANSWER)[0],
    )


def _turn_ends(probe: Probe) -> list[str]:
    """The markers that end an answer and a turn of calls, where the model's configuration does not name them."""
    calls = [Invocation(name, {KEYS[0]: ANSWER}) for name in NAMES[: 1 + probe.layout.manners.parallel_calls]]
    ends_question, ends = markers(probe.prompt_tail())[:1], list[str]()
    for turn in (_THINKING_TURN, Turn("assistant", calls=calls)):
        inside, found, after = probe.turn_tail(turn).rpartition(ANSWER)
        if not found or any(stop in after for stop in (*probe.stop_tokens, *ends)):
            continue
        if turn.calls and not any(stop in probe.turn_tail(_THINKING_TURN) for stop in (*probe.stop_tokens, *ends)):
            continue  # no turn has an end of its own, so the last marker is the calls' closer
        last = [marker for marker in markers(after) if marker not in inside.partition("qz")[2]]
        ends += [marker for marker in last if marker in ends_question][:1] or last[-1:]
    return ends


def _learn_syntax(probe: Probe, format: ReasoningFormat) -> tuple[Syntax, str]:
    manners = probe.layout.manners

    def render(calls: Sequence[Invocation]) -> str | None:
        if len(calls) > 1 and not manners.parallel_calls:
            return None
        return _calls_alone(probe.written(Turn("assistant", calls=list(calls)))[1], format)

    if manners.renders_calls and (syntax := learn_syntax(render)) and reads_back(format, syntax):
        return syntax, _RENDERED
    if syntax := syntax_in_instructions(probe.layout.template.source):
        return syntax, _DESCRIBED
    return tool_presets.HERMES, UNREADABLE if manners.renders_calls else _UNSHOWN


def _calls_alone(turn: str, format: ReasoningFormat) -> str:
    """A turn of calls, less the empty thought and the empty answer that some templates write with them."""
    if channels := format.channels:
        turn = turn.rpartition(channels.reasoning + channels.pair.end)[2]
        return turn.removeprefix(channels.answer + channels.end)
    turn = turn.rpartition(format.learnt.closer)[2] if format.learnt else turn
    for wrapper in format.wrappers:
        turn = turn.strip().removeprefix(wrapper.opener).removesuffix(wrapper.closer)
    return turn.lstrip()


def _override_syntax(learnt: Syntax, origin: str, settings: ToolSettings) -> tuple[Syntax, str]:
    if settings.syntax:
        syntax = Syntax(**structs.asdict(settings.syntax))
        syntax.check()
        return syntax, "`tools.syntax`"
    if settings.parser != "auto":
        preset = _preset(tool_presets.PRESETS, "tools.parser", settings.parser)
        generations = tool_presets.GENERATIONS.get(settings.parser, ())
        return next((s for s in generations if s.head == learnt.head), preset), f"the preset {settings.parser}"
    return learnt, origin


def _override_format(format: ReasoningFormat, origin: str, settings: ReasoningSettings) -> tuple[ReasoningFormat, str]:
    if settings.parser != "auto":
        format = _preset(reasoning_presets.PRESETS, "reasoning.parser", settings.parser)
        origin = f"the preset {settings.parser}"
    if settings.tag_pairs:
        configured = tuple(Pair(pair.start, pair.end) for pair in settings.tag_pairs)
        format, origin = (
            structs.replace(format, configured=configured),
            f"`reasoning.tag_pairs`, then {origin}",
        )
    if settings.prompted and not format.own_pair:
        format, origin = structs.replace(format, learnt=THINK), "`reasoning.prompted`"
    for token in settings.thinking_start_tokens:
        if token.strip() not in [pair.opener for pair in format.pairs]:
            raise ConfigError(
                f"`reasoning.thinking_start_tokens` has {token!r}, which starts no pair. "
                "Add it to `reasoning.tag_pairs` together with its end."
            )
    return format, origin


def _preset(presets: Mapping[str, T], key: str, name: str) -> T:
    if name not in presets:
        raise ConfigError(f"`{key}` cannot be {name!r}. It is one of: auto, {', '.join(sorted(presets))}.")
    return presets[name]
