"""Lets synchronous tests use an `Engine`."""

import asyncio
from array import array
from contextlib import contextmanager

from app.engine.client import Engine
from app.engine.protocol import Progress, Task
from config.settings import EngineSettings, Sampling


def task(prompt, max_tokens=2000, temperature=0, **options):
    sampling = {name: options.pop(name) for name in Sampling.__struct_fields__ if name in options}
    return Task(
        prompt=array("i", prompt),
        max_tokens=max_tokens,
        sampling=Sampling(temperature=temperature, **sampling),
        **options,
    )


def merge(steps):
    tokens = [token for step in steps for token in step.tokens]
    odds = [odds for step in steps for odds in step.odds]
    return Progress(steps[-1].job, tokens, steps[-1].cached, odds, steps[-1].ending, steps[-1].error)


class Driver:
    def __init__(self, runner, engine):
        self.runner = runner
        self.engine = engine
        self.submit = engine.submit

    def wait(self, awaitable):
        return self.runner.run(asyncio.wait_for(awaitable, 120))

    def rest(self, seconds):
        self.wait(asyncio.sleep(seconds))

    def next(self, job):
        return self.wait(anext(job))

    def steps(self, job):
        async def read():
            return [progress async for progress in job]

        return self.wait(read())

    def finish(self, job):
        return merge(self.steps(job))

    def run(self, prompt, **options):
        return self.finish(self.submit(task(prompt, **options)))

    def run_together(self, tasks):
        return [self.finish(job) for job in [self.submit(each) for each in tasks]]


@contextmanager
def running(folder, worker="app.engine.worker", **settings):
    with asyncio.Runner() as runner:
        engine = runner.run(Engine.start(folder, EngineSettings(**settings), worker))
        try:
            yield Driver(runner, engine)
        finally:
            runner.run(engine.close())
