"""From a request to a run, whichever API or transport it came by."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import json, structs

from app.history.opening import opened
from app.history.recall import Recall
from app.history.sealing import Sealer
from app.models.model import Model
from app.store import chains, conversations, responses
from app.store.store import Store
from app.turn.anticipation import Anticipation
from app.turn.compaction import Compaction
from app.turn.generation import Generation, WarmUp
from app.turn.plan import Plan, count_tokens, make_plan
from app.turn.run import Events, Run
from config.layers import first_set
from responses.builder import Builder
from responses.errors import NotFound
from responses.items import CompactionTrigger, Item, ItemReference, Message
from responses.request import PlainText, Request
from responses.response import Response

_QUICK_BYTES = 4096  # planning so little takes less time than handing it to a thread


@dataclass(frozen=True)
class Turn:
    """A run, with the history that it is kept with."""

    service: "Service"
    owner: str
    earlier: Sequence[Item]
    given: Sequence[Item]
    run: Run

    def events(self) -> Events:
        return self.run.events(self.keep)

    async def keep(self, response: Response, events: bytes = b"") -> None:
        self.service.recall.remember(self.owner, response.output)
        if response.store:
            await self.service.store.write(
                responses.save, self.owner, response, self.earlier, self.given, events=events
            )


class Service:
    """`owner` stands for the caller's key. Nothing of one owner's is ever seen by another."""

    def __init__(self, model: Model, store: Store) -> None:
        self.model = model
        self.store = store
        self.recall = Recall()
        self.started_at = int(time.time())
        self._anticipation = Anticipation()
        self._sealer = Sealer(store.home.secret)

    async def begin(self, request: Request, owner: str, earlier: Sequence[Item] | None = None) -> Turn:
        """Raises if the request is refused. After that, every failure is an event."""
        if earlier is None:
            earlier = await self._earlier(request, owner)
        given = await self.resolve(request.input, owner)
        items = self._history([*earlier, *given], owner)
        builder = self._builder(request, owner)
        run: Run
        if not request.generate:  # a user's message will follow, and without one some prompts begin differently
            run = WarmUp(builder, await self._plan(owner, request, [*items, Message("user", ".")]))
        elif given and isinstance(given[-1], CompactionTrigger):
            seal = partial(self._sealer.seal, purpose="compaction", owner=owner)
            run = Compaction(builder, self.model, request, items, partial(self._generation, owner), seal)
        else:
            run = Generation(builder, await self._plan(owner, request, items), self._anticipation)
        return Turn(self, owner, earlier, given, run)

    async def choices(self, request: Request, owner: str, count: int) -> list[Turn]:
        """Several answers to one request. A seed gives each its own, repeatably."""
        plan = await self._plan(owner, request, self._history(await self.resolve(request.input, owner), owner))
        seeds = (None if request.seed is None else (request.seed + i) % 2**64 for i in range(count))
        plans = (structs.replace(plan, task=structs.replace(plan.task, seed=seed)) for seed in seeds)
        runs = (Generation(self._builder(request, owner), plan, self._anticipation) for plan in plans)
        return [Turn(self, owner, [], [], run) for run in runs]

    async def count(self, request: Request, owner: str) -> int:
        items = [*await self._earlier(request, owner), *await self.resolve(request.input, owner)]
        return await asyncio.to_thread(count_tokens, self.model, owner, request, self._history(items, owner))

    async def resolve(self, items: Sequence[Item | ItemReference], owner: str) -> list[Item]:
        wanted = {item.id for item in items if isinstance(item, ItemReference)}
        found = await self.store.read(chains.find_items, owner, wanted) if wanted else {}
        if missing := sorted(wanted - found.keys()):
            raise NotFound(
                f"There is no stored item with the id {missing[0][:100]!r}.", param="input", code="item_not_found"
            )
        return [found[item.id] if isinstance(item, ItemReference) else item for item in items]

    async def _earlier(self, request: Request, owner: str) -> list[Item]:
        if request.previous_response_id is not None:
            return await self.store.history(request.previous_response_id, owner)
        if request.conversation:
            return await self.store.read(conversations.items, owner, request.conversation.id)
        return []

    def _history(self, items: Sequence[Item], owner: str) -> list[Item]:
        history = opened(items, self._sealer, owner)
        return list(self.recall.restore(owner, history))

    def _builder(self, request: Request, owner: str) -> Builder:
        profile = self.model.profile
        response = Response.answering(request, profile.name, first_set(request, profile.sampling))
        seal = partial(self._sealer.seal, purpose="reasoning", owner=owner)
        return Builder(response, profile.settings.reasoning.events, seal)

    async def _generation(self, owner: str, request: Request, items: Sequence[Item]) -> Run:
        return Generation(self._builder(request, owner), await self._plan(owner, request, items))

    async def _plan(self, owner: str, request: Request, items: Sequence[Item]) -> Plan:
        """A long prompt or a grammar is made in a thread, so that it holds up no other stream."""
        is_plain = not request.tools and isinstance(request.text.format, PlainText)
        if is_plain and len(items) < 8 and len(json.encode([request, items])) < _QUICK_BYTES:
            return make_plan(self.model, owner, request, items)
        return await asyncio.to_thread(make_plan, self.model, owner, request, items)
