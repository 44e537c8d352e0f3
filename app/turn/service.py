"""From a request to a run, whichever API or transport it came by."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from app.history.opening import opened
from app.history.recall import Recall
from app.images.gallery import Gallery
from app.models.lease import Lease
from app.models.model import Model, Profile
from app.models.pool import Pool
from app.store import chains, conversations, responses
from app.store.store import Store
from app.turn.anticipation import Anticipation
from app.turn.plan import count_tokens
from app.turn.preparation import Preparation
from app.turn.run import KEEP_ALIVE_SECONDS, Events, Keep, Run
from app.turn.waiting import Waiting
from app.watch.metrics import Metrics
from responses.errors import NotFound
from responses.items import CompactionTrigger, Item, ItemReference
from responses.request import Request
from responses.response import Response


@dataclass(frozen=True)
class Turn:
    """A run, with the history that it is kept with and its claim on an engine."""

    service: "Service"
    profile: Profile
    owner: str
    earlier: Sequence[Item]
    given: Sequence[Item]
    run: Run
    lease: Lease
    arrived_at: float

    def events(self, keep: Keep | None = None) -> Events:
        return self.run.events(keep or self.keep, self._end)

    async def keep(self, response: Response, events: bytes = b"") -> None:
        self.service.recall.remember(self.owner, response.output)
        if response.store:
            await self.service.store.write(
                responses.save, self.owner, response, self.earlier, self.given, events=events
            )

    def _end(self) -> None:
        self.lease.release()
        self.service.metrics.ended(self.run.builder.response, self.run.usage, self.arrived_at, self.run.first_token_at)


class Service:
    """`owner` stands for the caller's key. Nothing of one owner's is ever seen by another."""

    def __init__(self, pool: Pool, store: Store, image_hosts: Sequence[str] = ()) -> None:
        self.pool = pool
        self.store = store
        self.recall = Recall()
        self.metrics = Metrics(pool)
        self.started_at = int(time.time())
        self._gallery = Gallery(image_hosts)
        self._anticipation = Anticipation()

    async def begin(self, request: Request, owner: str, earlier: Sequence[Item] | None = None) -> Turn:
        (turn,) = await self.choices(request, owner, 1, earlier)
        return turn

    async def choices(
        self, request: Request, owner: str, count: int, earlier: Sequence[Item] | None = None
    ) -> list[Turn]:
        """Several answers to one request. Raises if it is refused; after that, every failure is an event."""
        arrived_at, profile = time.monotonic(), await self.pool.catalog.profile(request.model)
        if earlier is None:
            earlier = await self._earlier(request, owner)
        given = await self.resolve(request.input, owner)
        compacts = bool(given) and isinstance(given[-1], CompactionTrigger)
        items, sealer = self._history([*earlier, *given], owner), self.store.sealer
        preparation = Preparation(profile, owner, request, items, compacts, sealer, self._gallery, self._anticipation)

        with ExitStack() as unless_begun:
            leases, turns = self.pool.request(profile.source.weights, count), []
            for lease in leases:
                unless_begun.callback(lease.release)
            patience = 0 if request.background else KEEP_ALIVE_SECONDS / 2 if request.stream else None
            is_loaded = await leases[0].wait(patience)
            for choice, lease in enumerate(leases):
                builder = preparation.builder()
                prepare = partial(preparation.run, builder, lease, choice)
                running = await prepare() if is_loaded else Waiting(builder, lease, prepare)
                turns.append(Turn(self, profile, owner, earlier, given, running, lease, arrived_at))
            unless_begun.pop_all()
        return turns

    async def count(self, request: Request, owner: str) -> int:
        profile = await self.pool.catalog.profile(request.model)
        items = self._history([*await self._earlier(request, owner), *await self.resolve(request.input, owner)], owner)
        (lease,) = self.pool.request(profile.source.weights)
        try:
            await lease.wait()
            with lease.preparing() as engine:
                seen = await self._gallery.show(engine, owner, items)
                return await asyncio.to_thread(count_tokens, Model(profile, engine), owner, request, seen)
        finally:
            lease.release()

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
        return list(self.recall.restore(owner, opened(items, self.store.sealer, owner)))
