"""Runs a scheduler in this process, a step at a time, for tests that count steps or act between two."""

import itertools

from config.settings import EngineSettings
from tests.engine.driver import merge
from tests.scripted.model import ScriptedScheduler

_numbers = itertools.count()


def scripted_scheduler(folder, **settings):
    return ScriptedScheduler(folder, EngineSettings(**settings))


def run_steps(scheduler, *tasks):
    """For each task, its progress in every step that had any."""
    steps = {next(_numbers): [] for _ in tasks}
    for number, task in zip(steps, tasks, strict=True):
        scheduler.start(number, task)
    while not all(each and each[-1].ending for each in steps.values()):
        for progress in scheduler.step():
            steps[progress.job].append(progress)
    return list(steps.values())


def run(scheduler, task):
    return merge(*run_steps(scheduler, task))
