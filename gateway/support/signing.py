"""The Ed25519 key that signs approval links."""

import base64
import re
import secrets
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_PREFIX = "gw_sign_"
_SEED_BYTES = 32


def encode(raw: bytes) -> str:
    """Unpadded URL-safe base64."""
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


def decode(text: str) -> bytes:
    """The inverse of `encode`. Any other spelling of the same bytes is a `ValueError`."""
    raw = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
    if encode(raw) != text:
        raise ValueError("not canonical base64")
    return raw


def new_signing_key() -> str:
    return _PREFIX + encode(secrets.token_bytes(_SEED_BYTES))


class Signer:
    """Signs for a stated purpose, so that a signature made for one is useless for another."""

    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._private = key
        self._public = key.public_key()

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(_PREFIX + r"[A-Za-z0-9_-]{43}", text):
            raise ValueError("not a signing key; `refund-gateway keys new --signing` makes one")
        return cls(Ed25519PrivateKey.from_private_bytes(decode(text.removeprefix(_PREFIX))))

    def sign(self, purpose: str, message: str) -> str:
        return encode(self._private.sign(f"{purpose}\n{message}".encode()))

    def verifies(self, purpose: str, message: str, signature: str) -> bool:
        try:
            self._public.verify(decode(signature), f"{purpose}\n{message}".encode())
        except (InvalidSignature, ValueError):
            return False
        return True
