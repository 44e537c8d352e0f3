"""Makes the run for a request, once its model is loaded."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec import json, structs

from app.history.sealing import Sealer
from app.images.gallery import Gallery
from app.models.lease import Lease
from app.models.model import Model, Profile
from app.turn.anticipation import Anticipation
from app.turn.compaction import Compaction
from app.turn.generation import Generation, WarmUp
from app.turn.plan import Plan, make_plan
from app.turn.run import Run
from config.layers import first_set
from responses.builder import Builder
from responses.items import Item, Message
from responses.request import PlainText, Request
from responses.response import Response

_QUICK_BYTES = 4096  # planning so little takes less time than handing it to a thread


@dataclass
class Preparation:
    """`items` is the whole history, opened. Several choices share one preparation, and so one plan."""

    profile: Profile
    owner: str
    request: Request
    items: Sequence[Item]
    compacts: bool
    sealer: Sealer
    gallery: Gallery
    anticipation: Anticipation
    _plan: Plan | None = None
    _planning: asyncio.Lock = field(default_factory=asyncio.Lock)

    def builder(self, request: Request | None = None) -> Builder:
        request, profile = request or self.request, self.profile
        response = Response.answering(request, profile.name, first_set(request, profile.sampling))
        seal = partial(self.sealer.seal, purpose="reasoning", owner=self.owner)
        return Builder(response, profile.settings.reasoning.events, seal)

    async def run(self, builder: Builder, lease: Lease, choice: int) -> Run:
        request = self.request
        if not request.generate:  # a user's message will follow, and without one some prompts begin differently
            return WarmUp(builder, await self._plan_for(lease, request, [*self.items, Message("user", ".")]))
        if self.compacts:
            assert lease.engine
            seal = partial(self.sealer.seal, purpose="compaction", owner=self.owner)
            model = Model(self.profile, lease.engine)
            return Compaction(builder, model, request, self.items, partial(self._summary, lease), seal)
        async with self._planning:
            self._plan = plan = self._plan or await self._plan_for(lease, request, self.items)
        if request.seed is not None:  # each choice gets its own, repeatably
            plan = structs.replace(plan, task=structs.replace(plan.task, seed=(request.seed + choice) % 2**64))
        return Generation(builder, plan, self.anticipation)

    async def _summary(self, lease: Lease, request: Request, items: Sequence[Item]) -> Run:
        return Generation(self.builder(request), await self._plan_for(lease, request, items))

    async def _plan_for(self, lease: Lease, request: Request, items: Sequence[Item]) -> Plan:
        """A long prompt or a grammar is made in a thread, so that it holds up no other stream."""
        is_plain = not request.tools and isinstance(request.text.format, PlainText)
        is_quick = is_plain and len(items) < 8 and len(json.encode([request, items])) < _QUICK_BYTES
        with lease.preparing() as engine:
            shown = await self.gallery.show(engine, self.owner, items)
            make = partial(make_plan, Model(self.profile, engine), self.owner, request, shown)
            return make() if is_quick else await asyncio.to_thread(make)
