"""A measured figure beside its baseline and its goal, as a row of the Markdown table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

HEADING = "| Measure | Ponder | Compared with | Ratio (range) | Goal | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Goal:
    bound: float
    at_least: bool = False
    absolute: bool = False  # it bounds Ponder's own figure, not the ratio
    fallback: float | None = None  # a ratio that misses the goal, and is the highest that still counts for something

    def judge(self, value):
        if value >= self.bound if self.at_least else value <= self.bound:
            return "yes"
        if self.fallback:
            return f"**no**, {'but' if value <= self.fallback else 'nor'} {1 / self.fallback:g}x faster"
        return "**no**"


@dataclass(frozen=True)
class Figure:
    """`ours` and `theirs` hold one value for each round."""

    name: str
    unit: str
    ours: Sequence[float]
    against: str = ""
    theirs: Sequence[float] = ()
    goal: Goal | None = None

    @property
    def ratios(self):
        """Round by round, so that what disturbs both cancels out. A peer whose process is unknown has no CPU time."""
        pairs = zip(self.ours, self.theirs, strict=False)
        return [ours / theirs for ours, theirs in pairs if theirs and not math.isnan(theirs)]

    @property
    def row(self):
        ratios = self.ratios
        ours = (
            _spread(self.ours, self.unit) if not ratios or (self.goal and self.goal.absolute) else self._of(self.ours)
        )
        compared = [f"{self.against}: {self._of(self.theirs)}", _spread(ratios, "")] if ratios else ["", ""]
        return f"| {' | '.join([self.name, ours, *compared, *self._verdict()])} |"

    def _of(self, values):
        return f"{_number(median(values))} {self.unit}"

    def _verdict(self):
        if not (goal := self.goal):
            return "", ""
        wanted = f"{'≥' if goal.at_least else '≤'} {goal.bound:g}" + f" {self.unit}" * goal.absolute
        if not (values := self.ours if goal.absolute else self.ratios):
            return wanted, "no peer"
        verdict = goal.judge(median(values))
        return wanted, verdict if len(set(map(goal.judge, values))) == 1 else f"{verdict}; rounds differ"


def compared(name, unit, results, ours, others, goal=None, value=lambda result: result):
    """A figure for each of the others. The goal goes with the first, which is None if no peer was given."""
    values = {contestant: [value(result) for result in rounds] for contestant, rounds in results.items()}
    for place, other in enumerate(others):
        yield Figure(name, unit, values[ours], other and other.name, values.get(other, ()), None if place else goal)


def streams(count):
    return "1 stream" if count == 1 else f"{count} streams"


def _spread(values, unit):
    middle = f"{_number(median(values))} {unit}".strip()
    return f"{middle} ({_number(min(values))} to {_number(max(values))})" if len(values) > 1 else middle


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
