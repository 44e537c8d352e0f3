"""How a model sets its thinking apart from its answer: with a pair of markers, or in channels."""

from typing import Literal

import regex
from msgspec import Struct

from reasoning.markers import MARKER, markers


class Pair(Struct, frozen=True):
    """Two markers as the template writes them, with the whitespace that frames them."""

    start: str
    end: str

    @property
    def opener(self) -> str:
        return self.start.strip()

    @property
    def closer(self) -> str:
        return self.end.strip()


class Channels(Struct, frozen=True):
    """A turn as a series of blocks: `start`, a header that says what the block is, a body, and `end`."""

    start: str
    reasoning: str
    answer: str
    end: str
    commentary: str = ""  # the header of text that comes before a call, where it has one of its own
    turn_ends: tuple[str, ...] = ()  # stand in for `end` on a turn's last block

    @property
    def header_end(self) -> str:
        """The marker that ends every header. Empty where a header ends at its first marker, whichever."""
        last = markers(self.reasoning)[-1:]
        return last[0] if last and last == markers(self.answer)[-1:] else ""

    @property
    def header_pattern(self) -> str:
        return regex.escape(self.header_end) or MARKER

    @property
    def pair(self) -> Pair:
        return Pair(self.reasoning, self.end + self.start)


DEFAULT_PAIRS = (
    Pair("<|START_THINKING|>", "<|END_THINKING|>"),
    Pair("<|channel>thought\n", "\n<channel|>"),
    Pair("<|inner_prefix|>", "<|inner_suffix|>"),
    Pair("<seed:think>", "</seed:think>"),
    THINK := Pair("<think>\n", "\n</think>\n\n"),
    Pair("<|think|>", "<|end|><|begin|>assistant<|content|>"),
    Pair("<thinking>", "</thinking>"),
    Pair("[THINK]", "[/THINK]"),
    Pair("◁think▷", "◁/think▷"),
)


HARMONY = Channels(
    start="<|start|>assistant",
    reasoning="<|channel|>analysis<|message|>",
    answer="<|channel|>final<|message|>",
    end="<|end|>",
    commentary="<|channel|>commentary<|message|>",
    turn_ends=("<|call|>", "<|return|>"),
)


class Opening(Struct, frozen=True):
    """Where a prompt leaves the model."""

    state: Literal[
        "fresh",  # it may yet open a block
        "thinking",  # inside the block that `pair` closes
        "answering",  # the block is closed
        "continuing",  # in the middle of the answer
    ]
    pair: Pair | None = None


class ReasoningFormat(Struct, frozen=True):
    learnt: Pair | None = None
    channels: Channels | None = None
    configured: tuple[Pair, ...] = ()
    defaults: tuple[Pair, ...] = DEFAULT_PAIRS
    wrappers: tuple[Pair, ...] = ()  # around the answer
    calls_inside: bool = False  # the model makes its calls without closing the block

    @property
    def pairs(self) -> tuple[Pair, ...]:
        """In the order in which they are tried."""
        return (*self.configured, *filter(None, [self.learnt]), *self.defaults)

    @property
    def own_pair(self) -> Pair | None:
        """The markers that Ponder uses when it writes a block for this model."""
        return self.channels.pair if self.channels else next(iter(self.configured), self.learnt)

    @property
    def markup(self) -> set[str]:
        """Every marker that the splitter acts on."""
        texts = [text for pair in self.pairs + self.wrappers for text in (pair.opener, pair.closer)]
        if channels := self.channels:
            texts += markers(channels.start + channels.reasoning + channels.answer + channels.end)
            texts += channels.turn_ends
        return set(filter(None, texts))

    def opening(self, prompt: str, start_tokens: tuple[str, ...] = ()) -> Opening:
        """Reads the state from the end of a prompt. Pairs that begin with `start_tokens` are tried first."""
        tail = prompt[-256:].rstrip()
        pairs = (self.channels.pair,) if self.channels else self.pairs
        for pair in sorted(pairs, key=lambda pair: pair.opener not in map(str.strip, start_tokens)):
            # Some templates put the first words of the thought in the model's mouth.
            _, found, rest = tail.rpartition(pair.opener)
            if found and pair.closer not in rest and regex.fullmatch(r"[\w\s,.']{0,48}", rest):
                return Opening("thinking", pair)
        closed = [p.opener + p.closer if self.channels else p.closer for p in pairs]
        return Opening("answering" if tail.endswith(tuple(closed)) else "fresh")

    def write_answer(self, text: str, *, finished: bool = False) -> str:
        """An answer as the model would begin it. `finished`: as it would write it ahead of a call."""
        if channels := self.channels:
            header = channels.commentary if finished and channels.commentary else channels.answer
            return header + text + (channels.end + channels.start if finished else "")
        wrapper = self.wrappers[0] if self.wrappers else Pair("", "")
        return wrapper.start + text + (wrapper.end if finished else "")
