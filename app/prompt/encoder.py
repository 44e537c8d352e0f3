"""Encodes prompts so that a conversation's only grows: a follow-up costs what is new in it, here and in the engine.

Text that was encoded before comes from a cache. And a past turn of the model's gets the very tokens that the model
wrote, which a fresh encode of the template's rendering would not always give: it may space a call differently, or
merely split a word elsewhere. Such a turn is known by what precedes it and by what it says, never by an id.
"""

import json
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from threading import Lock

from cachetools import LRUCache, cached
from msgspec import Struct

from app.dialect.reader import Expectation, Reader
from app.prompt.pictures import MARKER, Picture
from app.prompt.shield import Shield, trie
from app.prompt.vocabulary import Tokens, Vocabulary
from responses.pieces import Arguments, Call, Close, Piece, merged

# Sizes are in tokens. An entry is charged for its bookkeeping too, so that short ones are bounded in number.
_CACHED_TOKENS, _STRETCH_OVERHEAD = 1_500_000, 128
_REMEMBERED_TOKENS, _TURN_OVERHEAD = 1_000_000, 400
_ALTERNATIVES = 16  # answers remembered for one place


class Encoded(Struct, frozen=True):
    """`tail` is the text since the last stop token, which `place` stands for with all before it."""

    ids: Tokens
    place: int
    tail: str
    tail_start: int  # in the ids


@dataclass
class _Written:
    tail: str
    ids: Tokens  # of the tail, and then of the turn
    text: str
    expectation: Expectation
    verdicts: dict[int, bool] = field(default_factory=dict)


class Encoder:
    """Safe to use from several threads."""

    def __init__(self, vocabulary: Vocabulary, shield: Shield, stop_tokens: Iterable[str]) -> None:
        self._vocabulary = vocabulary
        self._shield = shield
        stops = [s for s in stop_tokens if s in vocabulary.controls and not vocabulary.eats_space(s)]
        self._stop = re.compile(trie(stops))
        self._lock = Lock()
        self._written: LRUCache[int, list[_Written]] = LRUCache(_REMEMBERED_TOKENS, _size)
        stretches: LRUCache[object, Tokens] = LRUCache(_CACHED_TOKENS, lambda ids: len(ids) + _STRETCH_OVERHEAD)
        self._stretch = cached(stretches, key=lambda *key: key, lock=Lock())(self._encode_stretch)

    def encode(self, owner: str, prompt: str, pictures: Mapping[str, Picture] = {}) -> Encoded:
        starts = [0, *(found.start() for found in self._stop.finditer(prompt))]
        ids, place = array("i"), hash(owner)
        for start, end in pairwise(starts):
            text = prompt[start:end]
            own = self._own_ids(place, text) if place in self._written else None
            ids += self._fresh(owner, text, pictures, len(ids)) if own is None else own
            place = hash((place, text))
        tail, tail_start = prompt[starts[-1] :], len(ids)
        return Encoded(ids + self._fresh(owner, tail, pictures, tail_start), place, tail, tail_start)

    def remember(self, prompt: Encoded, expectation: Expectation, tokens: Sequence[int]) -> None:
        """`tokens` are a whole turn that the model wrote in answer to the prompt."""
        text = self._vocabulary.decode(tokens)
        ids = prompt.ids[prompt.tail_start :] + array("i", tokens)
        with self._lock:
            alternatives = [
                _Written(prompt.tail, ids, text, expectation.untyped()),
                *self._written.get(prompt.place, []),
            ]
            while alternatives[_ALTERNATIVES:] or _size(alternatives) > _REMEMBERED_TOKENS:
                alternatives.pop()
            self._written[prompt.place] = alternatives

    def _own_ids(self, place: int, text: str) -> Tokens | None:
        with self._lock:
            alternatives = self._written.get(place, [])
        for written in alternatives:
            if text.startswith(written.tail):
                if (verdict := written.verdicts.get(hash(text))) is None:
                    rendered = self._shield.reveal(text.removeprefix(written.tail))
                    verdict = _say_the_same(written.expectation, written.text, rendered)
                    written.verdicts = {hash(text): verdict}
                if verdict:
                    return written.ids
        return None

    def _fresh(self, owner: str, text: str, pictures: Mapping[str, Picture], position: int) -> Tokens:
        ids = array("i")
        parts = MARKER.split(text) if pictures else [text]
        for words, name in zip_longest(parts[::2], parts[1::2]):
            for stretch, eater in self._vocabulary.stretches(words):
                ids += self._stretch(owner, stretch, eater)
            if name:
                ids += pictures[name].ids_at(position + len(ids))
        return ids

    def _encode_stretch(self, owner: str, stretch: str, eater: str) -> Tokens:
        """The owner is only part of the key, or a quick answer would tell of another's prompts."""
        return array("i", self._vocabulary.encode_stretch(stretch, eater, self._shield.reveal))


def _size(alternatives: list[_Written]) -> int:
    return sum(len(written.ids) + _TURN_OVERHEAD + len(written.expectation.tools) * 8 for written in alternatives)


def _say_the_same(expectation: Expectation, written: str, rendered: str) -> bool:
    if written == rendered:
        return True
    # Results name their calls by Ponder's ids, so other ids cannot stay in the calls.
    if expectation.syntax.ids_in(written) != expectation.syntax.ids_in(rendered):
        return False
    return _meaning(expectation, written) == _meaning(expectation, rendered)


def _meaning(expectation: Expectation, text: str) -> list[object]:
    reader = Reader(expectation)
    return [_essence(piece) for piece in merged(reader.feed(text) + reader.finish()) if not isinstance(piece, Close)]


def _essence(piece: Piece) -> object:
    if isinstance(piece, Arguments):
        try:
            return json.dumps(json.loads(piece.text), sort_keys=True)
        except (ValueError, RecursionError):
            return piece
    return piece if isinstance(piece, Call) else (type(piece), getattr(piece, "text", "").strip())
