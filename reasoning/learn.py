"""Learns how a model marks its reasoning, from how its template renders a turn, and failing that from its text."""

import regex
from msgspec import Struct, structs

from reasoning.format import DEFAULT_PAIRS, HARMONY, Channels, Pair, ReasoningFormat
from reasoning.markers import common_prefix, is_marker, markers, units

THOUGHT, ANSWER = "qzthought", "qzanswer"

_THINKING = regex.compile(r"(?i)think|thought|reason|reflect|analy|scratch|inner")
_SIDE = regex.compile(r"(?i)/|start|begin|open|prefix|end|close|suffix")
_CLOSING = regex.compile(r"(?i)/|end|close|suffix")

# What models write though their templates never render it, each under a marker that gives the family away.
_CHANNELS = {HARMONY.reasoning: HARMONY}
_CALLS_INSIDE = {"<|inner_prefix|>"}
_WRAPPERS = {
    "<response></response>": Pair("<response>", "</response>"),
    "<|extra_0|>": Pair("<answer>\n", "\n</answer>"),
}


class Samples(Struct, frozen=True):
    """What a template shows. Turns begin where the prompt ends, and stop before the stop token."""

    source: str
    prompts: tuple[str, ...]  # the ends of prompts, with thinking on first
    thought_and_answer: str | None  # None: no field brings reasoning into a turn
    answers: tuple[str, ...]  # turns without reasoning


def learn_format(samples: Samples) -> tuple[ReasoningFormat, str]:
    """The format, and in a few words where its markers came from."""
    if samples.thought_and_answer and (format := _from_turn(samples.thought_and_answer, samples.prompts[0])):
        origin = "the template's rendering"
    elif pair := _named_pair(samples):
        format, origin = ReasoningFormat(learnt=pair), "the template's text"
    else:
        format, origin = ReasoningFormat(), "nowhere: the template knows nothing of thinking"

    if channels := format.channels:
        known = _CHANNELS.get(channels.reasoning, channels)
        channels = structs.replace(channels, commentary=known.commentary, turn_ends=known.turn_ends)
        return ReasoningFormat(channels=channels, defaults=()), origin
    unrendered = [wrapper for marker, wrapper in _WRAPPERS.items() if marker in samples.source]
    seen = [_wrapper(answer, format.learnt) for answer in samples.answers]
    wrappers = tuple(dict.fromkeys(w for w in (*unrendered, *format.wrappers, *seen) if w.start or w.end))
    inside = format.learnt is not None and format.learnt.opener in _CALLS_INSIDE
    return structs.replace(format, wrappers=wrappers, calls_inside=inside), origin


def _from_turn(turn: str, prompt: str) -> ReasoningFormat | None:
    found = regex.fullmatch(rf"(?s)(.*?){THOUGHT}(.*?){ANSWER}(.*)", turn)
    if not found or not found[2].strip():
        return None
    before, between, after = found.groups()
    if channels := _channels(prompt, before, between):
        return ReasoningFormat(channels=channels)

    # An answer's wrapper closes after it, and opens with as many units directly before it.
    wrapping = _last_units(between, after) if after.strip() else ""
    if not between.removesuffix(wrapping).strip():
        wrapping = ""
    end = between.removesuffix(wrapping)
    start = before.lstrip() or _last_units(prompt + before, end)
    wrappers = (Pair(wrapping, after),) if after.strip() else ()
    return ReasoningFormat(learnt=Pair(start, end), wrappers=wrappers)


def _channels(prompt: str, before: str, between: str) -> Channels | None:
    """A turn has channels if, between thought and answer, it begins all over again."""
    end, *rest = units(between)
    again = "".join(rest)
    overlaps = ("".join(rest[:count]) for count in range(len(rest), 0, -1))
    start = next((text for text in overlaps if prompt.endswith(text)), "") or common_prefix(before, again)
    reasoning, answer = before.removeprefix(start), again.removeprefix(start)
    if is_marker(end) and markers(start) and markers(reasoning) and markers(answer):
        return Channels(start, reasoning, answer, end)
    return None


def _last_units(text: str, mirror: str) -> str:
    """The end of the text, with as many units that are not whitespace as the mirror has."""
    wanted, taken = sum(not unit.isspace() for unit in units(mirror)), ""
    for unit in reversed(units(text)):
        if not wanted:
            break
        wanted, taken = wanted - (not unit.isspace()), unit + taken
    return taken


def _named_pair(samples: Samples) -> Pair | None:
    """A known pair, or two markers with a name like thinking's. Those in a prompt count before others."""
    for text in (*samples.prompts, samples.source):
        for pair in DEFAULT_PAIRS:
            if all(marker in text for marker in markers(pair.closer)) or text.rstrip().endswith(pair.opener):
                return pair
        named = [marker for marker in markers(text + samples.source) if _THINKING.search(marker)]
        for marker in filter(_THINKING.search, markers(text)):
            twins = [other for other in named if _SIDE.sub("", other) == _SIDE.sub("", marker)]
            opener = next((twin for twin in twins if not _CLOSING.search(twin)), None)
            closer = next(filter(_CLOSING.search, twins), None)
            if closer and (opener or "/" in closer):
                return Pair(opener or closer.replace("/", ""), closer)
            if opener and text is not samples.source and text.rstrip().endswith(opener) and "|" not in opener:
                return Pair(opener, f"{opener[0]}/{opener[1:]}")
    return None


def _wrapper(answer: str, pair: Pair | None) -> Pair:
    before, _, after = answer.partition(ANSWER)
    if pair and pair.closer in before:
        before = before.rpartition(pair.closer)[2].lstrip()
    return Pair(before, after)
