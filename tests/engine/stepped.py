"""Runs a scheduler in this process, a step at a time, for tests that count steps or act between two."""

import itertools
import random

from app.dialect.reader import Expectation
from app.engine.protocol import Steering
from config.settings import EngineSettings
from reasoning.format import Opening
from tests import corpus
from tests.engine.driver import merge, task
from tests.scripted.model import ScriptedScheduler
from tools.choice import Demand
from tools.grammar.turn import turn_grammar

_numbers = itertools.count()


def scripted_scheduler(folder, **settings):
    return ScriptedScheduler(folder, EngineSettings(**settings))


def run_steps(scheduler, *tasks):
    """For each task, its progress in every step that had any."""
    steps = {next(_numbers): [] for _ in tasks}
    for number, each in zip(steps, tasks, strict=True):
        scheduler.start(number, each)
    while not all(each and each[-1].ending for each in steps.values()):
        for progress in scheduler.step():
            steps[progress.job].append(progress)
    return list(steps.values())


def run(scheduler, task):
    return merge(*run_steps(scheduler, task))


def noise(seed, length):
    return random.Random(seed).choices(range(58), k=length)


def drain(scheduler):
    while scheduler.has_work:
        assert scheduler.step() == []


def cached(scheduler, prompt, **options):
    result = run(scheduler, task([*prompt, 60, 61], max_tokens=1, **options))
    assert result.ending == "stop"
    return result.cached


def watch_widths(scheduler):
    """A list that gets the number of drafted tokens in each step."""
    widths, model = [], scheduler.loaded.model
    forward = model.forward

    def watched(input_ids, params):
        widths.append(input_ids.shape[1] - 1)
        return forward(input_ids, params)

    model.forward = watched
    return widths


def steering(schema=None, budget=None, opening="fresh"):
    dialect = corpus.dialect("envelope")
    grammar = turn_grammar(dialect.format, dialect.syntax, Demand([], answer=schema), parallel=True)
    expectation = Expectation(dialect.format, dialect.syntax, Opening(opening), {}, "answer" if schema else "nothing")
    return Steering(expectation, grammar, budget)


def only(answer):
    """A schema that this object alone satisfies."""
    properties = {name: {"const": value} for name, value in answer.items()}
    return {"type": "object", "properties": properties, "required": list(answer), "additionalProperties": False}
