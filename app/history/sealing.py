"""`encrypted_content`: AES-256-GCM, bound to its purpose and its owner, behind the name of its format."""

import base64
import os
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

Purpose = Literal["reasoning", "compaction", "proof"]

_FORMAT = "ponder1."
_NONCE_BYTES = 12


class Sealer:
    def __init__(self, secret: str) -> None:
        # Slow on purpose: an operator may choose a secret that can be guessed.
        self._cipher = AESGCM(Scrypt(_FORMAT.encode(), length=32, n=2**14, r=8, p=1).derive(secret.encode()))

    def seal(self, text: str, purpose: Purpose, owner: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, text.encode(), f"{purpose}:{owner}".encode())
        return _FORMAT + base64.urlsafe_b64encode(nonce + sealed).decode()

    def open(self, blob: str, purpose: Purpose, owner: str) -> str | None:
        """None for a blob that is another server's or another owner's, or has been changed."""
        if not blob.startswith(_FORMAT):
            return None
        try:
            data = base64.urlsafe_b64decode(blob.removeprefix(_FORMAT))
            return self._cipher.decrypt(
                data[:_NONCE_BYTES], data[_NONCE_BYTES:], f"{purpose}:{owner}".encode()
            ).decode()
        except (InvalidTag, ValueError):
            return None
