"""Messages on a pipe: each is msgpack, after its length in four bytes. An array of tokens goes as its bytes."""

import struct
from array import array
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct, msgpack

Message = TypeVar("Message")

_LENGTH = struct.Struct("<I")
_encode = msgpack.Encoder(enc_hook=array.tobytes).encode


def frame(message: Struct) -> bytes:
    body = _encode(message)
    return _LENGTH.pack(len(body)) + body


class FrameReader(Generic[Message]):
    """Turns bytes, however the pipe has cut them, back into messages."""

    def __init__(self, message_type: Any) -> None:
        self._decode = msgpack.Decoder(message_type, dec_hook=lambda _, tokens: array("i", tokens)).decode
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Message]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if len(buffer) < end:
                return
            message = self._decode(buffer[_LENGTH.size : end])
            del buffer[:end]
            yield message
