"""Learns how a model marks its reasoning, from how its template renders a turn, and failing that from its text."""

from collections.abc import Iterable, Iterator

import regex
from msgspec import Struct, structs

from reasoning.format import DEFAULT_PAIRS, HARMONY, Channels, Pair, ReasoningFormat
from reasoning.markers import MARKER, common_prefix, is_marker, markers, units

THOUGHT, ANSWER = "qzthought", "qzanswer"

_THINKING = regex.compile(r"(?i)think|thought|reason|reflect|analy|scratch|inner")
_SIDE = regex.compile(r"(?i)/|start|begin|open|prefix|end|close|suffix")
_CLOSING = regex.compile(r"(?i)/|end|close|suffix")
_ANSWERING = regex.compile(r"(?i)\W*(?:(?:final|end|of)[_ ])*(?:answer|response|solution)\W*")

# What models write though their templates never render it, each under a marker that gives the family away.
_CHANNELS = {HARMONY.reasoning: HARMONY}
_CALLS_INSIDE = {"<|inner_prefix|>"}
_PHRASES = (
    Pair("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    Pair("Here is my thought process:\n", "\nHere is my response:\n"),
)
_WRAPPERS = {"<|extra_0|>": Pair("<answer>\n", "\n</answer>")}


class Samples(Struct, frozen=True):
    """What a template shows. Turns begin where the prompt ends, and stop before the stop token."""

    source: str
    instructions: str  # a whole prompt, with thinking on
    prompts: tuple[str, ...]  # the ends of prompts, with thinking on first, and then at other settings
    thought_and_answer: str | None  # None: no field brings reasoning into a turn
    answers: tuple[str, ...]  # turns without reasoning
    aside: str  # a turn up to the text that comes before its call


def learn_format(samples: Samples) -> tuple[ReasoningFormat, str]:
    """The format, and in a few words where its markers came from."""
    if samples.thought_and_answer and (format := _from_turn(samples.thought_and_answer, samples.prompts[0])):
        origin = "the template's rendering"
    elif pair := next(_named_pairs((*samples.prompts, samples.source), samples.source), None):
        format, origin = ReasoningFormat(learnt=pair), "the template's text"
    else:
        format, origin = ReasoningFormat(), "nowhere: the template knows nothing of thinking"

    if channels := format.channels:
        known = _CHANNELS.get(channels.reasoning, channels)
        channels = structs.replace(channels, commentary=known.commentary, turn_ends=known.turn_ends)
        return ReasoningFormat(channels=channels, defaults=()), origin

    # Some templates open a block of another name at each level of effort.
    known_openers = {pair.opener for pair in format.pairs}
    others = {p.opener: p for p in _named_pairs(samples.prompts, samples.source) if p.opener not in known_openers}
    return ReasoningFormat(
        learnt=format.learnt,
        defaults=(*others.values(), *DEFAULT_PAIRS),
        wrappers=_wrappers(samples, format),
        calls_inside=format.learnt is not None and format.learnt.opener in _CALLS_INSIDE,
    ), origin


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
    start = before.lstrip() or _opener_in(prompt + before, end)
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


def _opener_in(prompt: str, closer: str) -> str:
    """The prompt's last line from the marker that speaks of thinking, or else as much as mirrors the closer."""
    line = prompt[prompt.rstrip().rfind("\n") + 1 :]
    names = [name.start() for name in _THINKING.finditer(line)]
    if not names:
        return _last_units(prompt, closer)
    starts = (marker.start() for marker in regex.finditer(MARKER, line) if marker.start() <= names[-1])
    return line[max(starts, default=0) :]


def _last_units(text: str, mirror: str) -> str:
    """The end of the text, with as many units that are not whitespace as the mirror has."""
    wanted, taken = sum(not unit.isspace() for unit in units(mirror)), ""
    for unit in reversed(units(text)):
        if not wanted:
            break
        wanted, taken = wanted - (not unit.isspace()), unit + taken
    return taken


def _named_pairs(texts: Iterable[str], source: str) -> Iterator[Pair]:
    """Known phrases; then, in each of the texts, known pairs and markers with a name like thinking's."""
    yield from (pair for pair in _PHRASES if pair.closer in source)
    for text in texts:
        last = text.rstrip()
        for pair in DEFAULT_PAIRS:
            if last.endswith(pair.opener) or all(marker in text for marker in markers(pair.closer)):
                yield pair
        for marker in filter(_THINKING.search, markers(text)):
            if twins := _twins(marker, text + source):
                yield twins
            elif text is not source and last.endswith(marker) and marker[1] != "|":  # left open, so an opener
                yield Pair(marker, f"{marker[0]}/{marker[1:]}")


def _twins(marker: str, text: str) -> Pair | None:
    """The opener and the closer in the text that share this marker's name."""
    twins = [other for other in markers(text) if _SIDE.sub("", other) == _SIDE.sub("", marker)]
    closer = next(filter(_CLOSING.search, twins), "")
    implied = closer.replace("/", "") if "/" in closer else ""
    opener = next((twin for twin in twins if not _CLOSING.search(twin)), implied)
    return Pair(opener, closer) if opener and closer else None


def _wrappers(samples: Samples, format: ReasoningFormat) -> tuple[Pair, ...]:
    """What stands around a rendered answer, or else what the prompt asks the model to put there."""
    found = [wrapper for marker, wrapper in _WRAPPERS.items() if marker in samples.source]
    found += format.wrappers
    for answer in samples.answers:
        before, _, after = answer.partition(ANSWER)
        if format.learnt and format.learnt.closer in before:
            before = before.rpartition(format.learnt.closer)[2].lstrip()
        found.append(Pair(before, after))
    if format.learnt and not any(wrapper.closer for wrapper in found):
        named = filter(_ANSWERING.fullmatch, markers(samples.instructions))
        asked = filter(None, (_twins(marker, samples.instructions) for marker in named))
        found[:0] = (Pair("", pair.end) if pair.opener == format.learnt.closer else pair for pair in asked)
    found = [wrapper for wrapper in found if wrapper.start or wrapper.end]
    if is_marker(samples.aside) and not found and not format.learnt:
        found = [Pair("", ""), Pair(samples.aside, "")]  # Ponder writes the first, and a plain answer has none
    return tuple(dict.fromkeys(found))
