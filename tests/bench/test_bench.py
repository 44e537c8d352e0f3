"""Keeps the benchmark in working order, at a fraction of its sizes. Nothing here depends on how long anything takes."""

import sys

import pytest

from tests.bench import loops
from tests.bench.arena import Arena
from tests.bench.figures import Figure, Goal
from tests.bench.measures import ALL, agent

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads Linux's process clocks")


@pytest.fixture(scope="module")
def arena(tmp_path_factory):
    with Arena(tmp_path_factory.mktemp("bench"), rounds=1, scale=0.02) as arena:
        ponder = arena.ponder("instant")
        arena.addresses["itself"] = f"{ponder.url},{ponder.pid}"
        yield arena


@pytest.mark.parametrize(("name", "least", "most"), [("editing", 0.7, 0.75), ("mixed", 0, 0.3)])
def test_a_loop_copies_its_share_and_comes_back_as_scripted(arena, name, least, most):
    turns, ponder = loops.read(name), arena.ponder("instant")
    copied, total = loops.count_copied(turns, ponder.folder.render, ponder.folder.encode)
    assert (len(turns), sum(bool(turn.user) for turn in turns)) == (12, 3)
    assert least <= copied / total <= most
    assert agent.play(ponder, turns, pause=0).steps > 0


@pytest.mark.parametrize("name", ["token-cpu", "tiny", "follow-up", "stall", "schema"])
def test_a_measure_compares_with_a_peer_or_a_baseline(arena, name):
    figures = list(ALL[name](arena))
    assert figures
    assert all(figure.theirs and figure.row.count("|") == 7 for figure in figures)


@pytest.mark.parametrize(
    ("theirs", "goal", "cells"),
    [
        ([8, 16, 12], Goal(0.5), "2 s | peer: 12 s | 0.125 (0.125 to 0.25) | ≤ 0.5 | yes"),
        ([1, 2, 1], Goal(2, at_least=True), "2 s | peer: 1 s | 1 (1 to 3) | ≥ 2 | **no**; rounds differ"),
        ([1.5, 3, 4.5], Goal(0.5, fallback=0.8), "≤ 0.5 | **no**, but 1.25x faster"),
        ([], Goal(0.5), "2 s (1 to 3) |  |  | ≤ 0.5 | no peer"),
        ([], Goal(3, absolute=True), "2 s (1 to 3) |  |  | ≤ 3 s | yes"),
    ],
)
def test_a_row_pairs_the_rounds_and_judges_their_median(theirs, goal, cells):
    assert Figure("Waiting", "s", [1, 2, 3], "peer", theirs, goal).row.endswith(f"| {cells} |")
