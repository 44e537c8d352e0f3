"""A response that the model writes."""

import asyncio

from msgspec import structs

from app.engine.job import Job
from app.engine.protocol import Ending, Task
from app.turn import run, trace
from app.turn.anticipation import Anticipation
from app.turn.output import Output
from app.turn.plan import Plan
from responses.builder import Builder
from responses.errors import ApiError
from responses.response import Usage


class Generation(run.Run):
    def __init__(self, builder: Builder, plan: Plan, anticipation: Anticipation | None = None) -> None:
        super().__init__(builder)
        self._plan = plan
        self._anticipation = anticipation
        self._output = Output(plan)
        self._job: Job | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._quiet = False

    @property
    def usage(self) -> Usage:
        return self._output.usage

    @property
    def first_token_at(self) -> float | None:
        return self._output.first_token_at

    def cancel(self) -> None:
        super().cancel()
        if self._job:
            self._job.cancel()

    def give_way(self) -> None:
        self._output.shaper.yielding = True

    async def work(self) -> run.Work:
        builder, output = self.builder, self._output
        ending: Ending | None = None
        task: Task | None = self._plan.task
        while task and task.max_tokens and not self.cancelled:
            self._job = job = self._plan.model.engine.submit(task)
            try:
                self._wind_timer()
                yield
                async for progress in job:
                    if pieces := output.read(progress):
                        builder.add(pieces)
                        self._quiet = False
                    if ending := "stop" if output.shaper.done and progress.tokens else progress.ending:
                        break
                    yield
            finally:
                job.cancel()
                if self._timer:
                    self._timer.cancel()
            if ending == "error":
                builder.add(output.finish(cut=True))
                raise ApiError(progress.error, code="model_error")
            may_go_on, task = ending == "stop" and task is self._plan.task and not output.shaper.done, None
            if may_go_on:
                pieces, task = output.second_attempt()
                builder.add(pieces)
        self._settle(cut=ending != "stop" or task is not None)

    def _settle(self, *, cut: bool) -> None:
        builder, output = self.builder, self._output
        builder.add(output.finish(cut=cut))
        if trace.INCLUDE in self._plan.request.include:
            builder.response = structs.replace(builder.response, trace=trace.trace(self._plan, output.tokens))
        if self.cancelled:
            builder.cancel(self.usage)
        elif output.shaper.yielded:
            builder.cut_short(self.usage, "steered")
        elif cut and not output.shaper.done:
            builder.cut_short(self.usage, "max_output_tokens")
        else:
            builder.complete(self.usage)
            self._prepare_for_next_turn()

    def _prepare_for_next_turn(self) -> None:
        plan, output = self._plan, self._output
        stripped = plan.model.profile.settings.reasoning.strip_reasoning_only
        if not output.shaper.done and not (stripped and self.usage.output_tokens_details.reasoning_tokens):
            plan.model.profile.encoder.remember(plan.encoded, plan.expectation, output.tokens)
        if self._anticipation:
            self._anticipation.after(plan, output.tokens, self.builder.response.output)

    def _wind_timer(self) -> None:
        if self._quiet and self._job:
            self.builder.keep_alive()
            self._job.nudge()
        self._quiet = True
        self._timer = asyncio.get_running_loop().call_later(run.KEEP_ALIVE_SECONDS / 2, self._wind_timer)


class WarmUp(Generation):
    """Reads the prompt into the cache, and writes nothing."""

    def __init__(self, builder: Builder, plan: Plan) -> None:
        super().__init__(builder, structs.replace(plan, task=structs.replace(plan.task, max_tokens=1, steering=None)))
        self._output.shaper.done = True  # the one token that it takes to finish a prefill is not read

    def _settle(self, *, cut: bool) -> None:
        self.builder.complete(self.usage, answers=False)
