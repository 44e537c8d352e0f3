"""A model's tokenizer: prompts to ids, with only the template's markers as control tokens, and ids to bytes."""

import re
import secrets
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import AddedToken, Tokenizer

from app.prompt.shield import ESCAPE, trie
from config.errors import ConfigError

# A long prompt is copied several times on its way, and a list would take milliseconds each time.
if TYPE_CHECKING:
    Tokens = array[int]
else:
    Tokens = array

_ANCHOR = f"<{secrets.token_hex(16)}>"  # no text holds it
_SPACE = "▁"  # SentencePiece's

# Byte-level BPE writes each byte as a printable character: its own where it has one, else the next past 255.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE}
_BYTES |= {chr(256 + i): byte for i, byte in enumerate(b for b in range(256) if b not in _PRINTABLE)}


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        try:
            self._tokenizer = tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # the library raises nothing narrower
            raise ConfigError(f"{folder / 'tokenizer.json'} cannot be read: {error}.") from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self.added: dict[int, AddedToken] = tokenizer.get_added_tokens_decoder()
        self.size: int = max(tokenizer.get_vocab_size(with_added_tokens=False), max(self.added, default=0) + 1)
        self.controls = {token.content: id for id, token in self.added.items() if _is_control(token)}
        self._space_eaters = {token.content for token in self.added.values() if token.lstrip}
        self._control = re.compile(trie(self.controls))
        self._byte_level = tokenizer.decoder is not None and tokenizer.decoder.decode(["aĠ"]) == "a "
        self.drops_first_space = tokenizer.decoder is not None and tokenizer.decoder.decode(["▁a"]) == "a"
        self.bytes_of = cache(self._bytes_of)

    def encode(self, prompt: str, reveal: Callable[[str], str] = str) -> list[int]:
        return [id for stretch, eater in self.stretches(prompt) for id in self.encode_stretch(stretch, eater, reveal)]

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.bytes_of, ids)).decode(errors="replace")

    def stretches(self, prompt: str) -> Iterator[tuple[str, str]]:
        """Tokens never reach across a control token, so each stretch that one begins can be encoded by itself.

        With each comes the control token after it, if that one eats the whitespace before it.
        """
        start = 0
        for control in self._control.finditer(prompt):
            if control.start():
                yield prompt[start : control.start()], control[0] if self.eats_space(control[0]) else ""
            start = control.start()
        yield prompt[start:], ""

    def eats_space(self, control: str) -> bool:
        return control in self._space_eaters

    def encode_stretch(self, stretch: str, eater: str, reveal: Callable[[str], str]) -> list[int]:
        if ESCAPE in stretch:
            return self._shielded(stretch.rstrip() if eater else stretch, reveal)
        return _ids(self._tokenizer, stretch + eater)[: -1 if eater else None]

    def encode_continuation(self, text: str, reveal: Callable[[str], str] = str) -> list[int]:
        """Text that goes on from other text, to which SentencePiece must not add a space."""
        anchor = next(iter(self.controls), "")
        ids = self.encode(anchor + text, reveal)[bool(anchor) :]
        if b"".join(map(self.bytes_of, ids)) == reveal(text).encode():
            return ids
        return self.encode(f"\n{text}", reveal)[len(self.encode("\n")) :]

    def _shielded(self, stretch: str, reveal: Callable[[str], str]) -> list[int]:
        control = self.added[self.controls[found[0]]] if (found := self._control.match(stretch)) else None
        text = reveal(stretch.removeprefix(control.content if control else ""))
        if control is None:
            head, ids = [], _ids(self._plain, text)
        else:  # the anchor stands in for the control token, since the start of a text may be treated apart
            head = [self.controls[control.content]]
            ids = _ids(self._plain, _ANCHOR + (text.lstrip() if control.rstrip else text))[1:]
        return head + [piece for id in ids for piece in self._spell(id)]

    def _spell(self, id: int) -> list[int]:
        """Some tokenizers can reach a control token by merging its characters, or by finding it whole."""
        token = self.added.get(id)
        if token is None or token.content not in self.controls:
            return [id]
        return [piece.id for char in token.content for piece in self._tokenizer.model.tokenize(char)]

    @cached_property
    def _plain(self) -> Tokenizer:
        """The same tokenizer, sharing its model, but without the control tokens."""
        own, plain = self._tokenizer, Tokenizer(self._tokenizer.model)
        plain.normalizer, plain.pre_tokenizer = own.normalizer, own.pre_tokenizer
        ordinary = [token for token in self.added.values() if token.content not in self.controls]
        plain.add_tokens([token for token in ordinary if own.model.token_to_id(token.content) is not None])
        plain.add_tokens([AddedToken(_ANCHOR, normalized=False)])
        return plain

    def _bytes_of(self, id: int) -> bytes:
        piece: str = self._tokenizer.id_to_token(id) or ""
        if self._byte_level:
            return piece.encode() if id in self.added else bytes(_BYTES.get(char, 63) for char in piece)
        if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", piece):
            return bytes.fromhex(byte[1])
        return (piece if piece in self.controls else piece.replace(_SPACE, " ")).encode()


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    """Of the library's calls, only those for batches let go of the GIL."""
    ids: list[int] = tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids
    return ids


def _is_control(token: AddedToken) -> bool:
    """Tokenizers also add runs of whitespace and whole words, which are text like any other."""
    return bool(token.special or re.search(rf"[^\w\s{_SPACE}]", token.content))
