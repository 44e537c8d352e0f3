"""What the routes ask of the server, whichever API they speak."""

import asyncio
import time
from collections.abc import Sequence

from msgspec import structs

from app.models.model import Model
from app.turn.plan import Plan, make_plan
from app.turn.run import Events, Run
from responses.items import Item
from responses.request import Request


class Service:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.started_at = int(time.time())

    async def respond(self, request: Request) -> Events:
        """Raises if the request is refused. After that, every failure is an event."""
        return Run(self.model.engine, await self._plan(request, request.input)).events()

    async def choices(self, request: Request, count: int) -> list[Events]:
        """Several answers to one request. A seed gives each its own, repeatably."""
        plan = await self._plan(request, request.input)
        seeds = (None if request.seed is None else (request.seed + i) % 2**64 for i in range(count))
        plans = (structs.replace(plan, task=structs.replace(plan.task, seed=seed)) for seed in seeds)
        return [Run(self.model.engine, plan).events() for plan in plans]

    async def _plan(self, request: Request, items: Sequence[Item]) -> Plan:
        """In a thread, so that a long prompt or a large grammar holds up no other stream."""
        profile, context = self.model.profile, self.model.engine.ready.context_size
        return await asyncio.to_thread(make_plan, profile, context, request, items)
