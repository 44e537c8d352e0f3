"""Runs a plan on the engine, as a stream of events. An unstreamed response is this stream, drained."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from app.engine.client import Engine, Job
from app.engine.protocol import Ending, Task
from app.turn.output import Output
from app.turn.plan import Plan
from responses.builder import Builder
from responses.errors import ApiError
from responses.events import Ended, Event
from responses.response import Response

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 5.0

Events = AsyncGenerator[list[Event], None]


class Run:
    def __init__(self, engine: Engine, plan: Plan) -> None:
        self._engine = engine
        self._plan = plan
        self._output = Output(plan)
        response = Response.answering(plan.request, plan.profile.name, plan.task.sampling)
        self._builder = Builder(response, plan.profile.settings.reasoning.events)
        self._job: Job | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._quiet = False

    async def events(self) -> Events:
        """Each list is all that one step of the engine brought."""
        builder, output = self._builder, self._output
        try:
            task: Task | None = self._plan.task
            self._job = self._engine.submit(self._plan.task)
            self._wind_timer()
            builder.start()
            yield builder.take()

            ending: Ending | None = None
            while task and task.max_tokens:
                self._job = self._job or self._engine.submit(task)
                async for progress in self._job:
                    builder.add(output.read(progress))
                    ending = "stop" if output.done else progress.ending
                    if ending == "error":
                        raise ApiError(progress.error, code="model_error")
                    if ending:
                        self._job.cancel()
                    elif events := builder.take():
                        self._quiet = False
                        yield events
                is_first, self._job, task = task is self._plan.task, None, None
                if is_first and ending == "stop" and not output.done:
                    pieces, task = output.second_attempt()
                    builder.add(pieces)
            self._settle(cut=ending != "stop" or task is not None)
        except ApiError as error:
            builder.add(output.finish(cut=True))
            builder.fail(output.usage, error.problem)
        except Exception:
            log.exception("Reading the model's output failed")
            builder.fail(output.usage, ApiError("The server failed while it read the model's output.").problem)
        finally:
            self.cancel()
        builder.end()
        yield builder.take()

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()
        if self._timer:
            self._timer.cancel()

    def _settle(self, *, cut: bool) -> None:
        builder, output = self._builder, self._output
        builder.add(output.finish(cut=cut))
        if cut and not output.done:
            builder.cut_short(output.usage, "max_output_tokens")
        else:
            builder.complete(output.usage)

    def _wind_timer(self) -> None:
        """Only a real event resets Codex's idle timer, so a long silence is filled with those."""
        if self._quiet and self._job:
            self._builder.keep_alive()
            self._job.nudge()
        self._quiet = True
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS / 2, self._wind_timer)


async def final(events: Events) -> Response:
    async with aclosing(events):
        async for step in events:
            last = step[-1]
    assert isinstance(last, Ended)
    return outcome(last)


def outcome(ended: Ended) -> Response:
    """Where nothing has been streamed, a failure can still be an HTTP error."""
    if failure := ended.response.error:
        raise ApiError(failure.message, code=failure.code)
    return ended.response
