"""The models on offer, by the names that clients send. A name is only ever looked up, never taken for a path."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

from app.models.entry import Entry
from app.models.locate import Source, Weights, locate, members_of
from app.models.model import Profile
from config.errors import ConfigError
from config.files import Layer
from responses.errors import InvalidRequest, NotFound, Unavailable

log = logging.getLogger(__name__)


class Catalog:
    """`members` lists what is on offer now, each as a MODEL that `locate` takes."""

    def __init__(self, members: Callable[[], list[str]], locate: Callable[[str], Source], most_loaded: int = 1) -> None:
        self._members, self._locate = members, locate
        self._entries: dict[str, Entry] = {}  # by member
        self._named: dict[str, Entry] = {}
        self._most_loaded = most_loaded
        self._reader = ThreadPoolExecutor(1)  # a lock would be let go too early when a client leaves
        self._complaints: set[str] = set()
        self._scan()
        if not self.offered:
            raise ConfigError("\n".join(entry.problem for entry in self._entries.values()))
        self._complain()

    @classmethod
    def open(cls, model: str | None, config: Path | None, flags: Layer, most_loaded: int) -> Self:
        return cls(partial(members_of, model or "", config), lambda each: locate(each, config, flags), most_loaded)

    @property
    def entries(self) -> dict[str, Entry]:
        """By name, as the files were when last looked at."""
        return self._named

    @property
    def offered(self) -> dict[Weights, str]:
        """Each engine that a model needs, with the name of one that does."""
        return {entry.card.source.weights: name for name, entry in reversed(self._named.items()) if entry.card}

    async def refresh(self) -> None:
        if self._members() != list(self._entries) or any(entry.is_stale for entry in self._entries.values()):
            await asyncio.wrap_future(self._reader.submit(self._rescan))

    async def entry(self, name: str | None) -> Entry:
        entry = self._named.get(name or "")
        if entry is None or entry.is_stale:
            await self.refresh()
            entry = self._named.get(name or "")
        if entry or len(self._named) == 1:
            return entry or next(iter(self._named.values()))
        names = ", ".join(self._named) or "none"
        if not name:
            message = f"`model` is required. The models are: {names}."
            raise InvalidRequest(message, param="model", code="missing_required_parameter")
        message = f"There is no model {name[:100]!r}. The models are: {names}."
        raise NotFound(message, param="model", code="model_not_found")

    async def profile(self, name: str | None) -> Profile:
        entry = await self.entry(name)
        entry.used_at = time.monotonic()
        if profile := entry.profile:
            return profile
        try:
            return await asyncio.wrap_future(self._reader.submit(self._revive, entry))
        except ConfigError as error:
            raise Unavailable(f"{entry.name} cannot be served. {error}") from None

    def note_load(self, weights: Weights, problem: str = "") -> None:
        for entry in self._entries.values():
            entry.note_load(weights, problem)

    def _scan(self) -> None:
        entries = {
            member: self._entries.get(member) or Entry(Path(member).expanduser(), partial(self._locate, member))
            for member in self._members()
        }
        self._entries = entries
        for entry in entries.values():
            if entry.is_stale:
                entry.read(self._read_profile)
        # The first with a name has it, and YAML files come before folders.
        self._named = dict(sorted({entry.name: entry for entry in reversed(entries.values())}.items()))

    def _rescan(self) -> None:
        self._scan()
        self._complain()

    def _revive(self, entry: Entry) -> Profile:
        if entry.card:
            entry.profile = entry.profile or self._read_profile(entry.card.source)
        else:  # what it lacked may have come, such as the rest of a download
            entry.read(self._read_profile)
            self._rescan()
        if not entry.profile:
            raise ConfigError(entry.problem)
        return entry.profile

    def _read_profile(self, source: Source) -> Profile:
        """A tokenizer takes up to 200 MB, so models over the same weights share one, and few are kept."""
        entries = sorted(self._entries.values(), key=lambda entry: -entry.used_at)
        vocabularies = {profile.source.path: profile.vocabulary for entry in entries if (profile := entry.profile)}
        kept = [source.path, *[path for path in vocabularies if path != source.path][: self._most_loaded]]
        for entry in entries:
            if entry.profile and entry.profile.source.path not in kept:
                entry.profile = None
        return Profile.read(source, vocabularies.get(source.path))

    def _complain(self) -> None:
        complaints = {
            f"{entry.path} is not served. {entry.problem or f'Another model has the name {entry.name}.'}"
            for entry in self._entries.values()
            if not entry.card or (self._named[entry.name] is not entry and not entry.path.is_dir())
        }
        for complaint in sorted(complaints - self._complaints):
            log.error("%s", complaint)
        self._complaints = complaints
