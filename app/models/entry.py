"""One model on offer. It follows its files, and keeps its last good settings when an edit is broken."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from stat import S_ISREG

from msgspec import Struct

from app.dialect.check import self_check
from app.models.locate import Source, Weights
from app.models.model import Profile
from config.errors import ConfigError

log = logging.getLogger(__name__)

_Stamp = tuple[int, int, int] | None


class Card(Struct, frozen=True):
    """What a listing says of a model. Unlike a profile, it holds no tokenizer."""

    source: Source
    context_size: int
    efforts: tuple[str, ...]
    sees: bool

    @classmethod
    def of(cls, profile: Profile) -> "Card":
        switches, engine = profile.dialect.switches, profile.settings.engine
        levels = switches.levels if switches.shortens_thinking else ("low", "medium", "high")
        context = engine.context_size or min(profile.files.context_size, engine.cache_size or 2**31)
        efforts = ("none", *levels) if profile.dialect.format.own_pair else ()
        return cls(profile.source, context, efforts, profile.files.has_vision and engine.vision)


class Entry:
    """`card` is None until the model has been read without a fault. `problem` is the latest fault, while it lasts."""

    def __init__(self, path: Path, locate: Callable[[], Source]) -> None:
        self.path = path
        self.card: Card | None = None
        self.profile: Profile | None = None  # dropped when it has not been used for a while
        self.problem = ""
        self.used_at = 0.0
        self._locate = locate
        self._stamps: dict[Path, _Stamp] = {}
        self._fallback: Card | None = None  # until the engine of an edit has loaded

    @property
    def name(self) -> str:
        if self.card:
            return self.card.source.name
        return self.path.name if self.path.is_dir() else self.path.stem

    @property
    def is_stale(self) -> bool:
        return not self._stamps or _stamps(self._stamps) != self._stamps

    def read(self, read_profile: Callable[[Source], Profile]) -> None:
        """Stamps are taken before a file is read, so that an edit meanwhile is not missed."""
        stamps = _stamps([self.path, *self._stamps])
        try:
            source = self._locate()
            stamps = _stamps(source.files) | stamps
            profile = read_profile(source)
        except ConfigError as error:
            self._complain(str(error))
        else:
            for problem in self_check(profile.template, profile.dialect):
                log.warning("The self-check of the dialect of %s failed. %s", source.name, problem)
            if self.card:
                log.info("The settings of %s were read again.", source.name)
                self._fallback = self._fallback or (self.card if self.card.source.weights != source.weights else None)
            self.card, self.profile, self.problem = Card.of(profile), profile, ""
        self._stamps = stamps

    def note_load(self, weights: Weights, problem: str) -> None:
        """An edit is broken too if its engine does not load."""
        if self.card and self._fallback and self.card.source.weights == weights:
            if problem:
                self.card, self.profile = self._fallback, None
                self._complain(problem)
            self._fallback = None

    def _complain(self, problem: str) -> None:
        if self.card:
            log.error("%s keeps its last good settings. %s", self.name, problem)
        self.problem = problem


def _stamps(files: Iterable[Path]) -> dict[Path, _Stamp]:
    return {file: _stamp(file) for file in files}


def _stamp(file: Path) -> _Stamp:
    """A folder's own time says nothing of its settings."""
    try:
        status = file.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_mtime_ns, status.st_size) if S_ISREG(status.st_mode) else None
