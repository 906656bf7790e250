"""The Ed25519 key that signs approval links and the journal's checkpoints."""

import base64
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_PREFIX = "gw_sign_"
_PUBLIC_PREFIX = "gw_pub_"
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


@dataclass(frozen=True, slots=True)
class PublicKey:
    """Checks a signing key's signatures, and can make none."""

    # As checkpoints name the key. It tells a replaced key from a forged signature.
    id: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := re.fullmatch(_PUBLIC_PREFIX + r"([0-9a-f]{16})([0-9a-f]{64})", text)):
            raise ValueError("not a public key; `refund-gateway ledger verify` prints one")
        return cls(parts[1], bytes.fromhex(parts[2]))

    def __str__(self) -> str:
        return f"{_PUBLIC_PREFIX}{self.id}{self.raw.hex()}"

    def verifies(self, purpose: str, message: str, signature: str) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(self.raw)
            key.verify(decode(signature), f"{purpose}\n{message}".encode())
        except (InvalidSignature, ValueError):
            return False
        return True


class Signer:
    """Signs for a stated purpose, so that a signature made for one is useless for another."""

    def __init__(self, key: Ed25519PrivateKey, previous_keys: Iterable[PublicKey] = ()) -> None:
        self._private = key
        # Ed25519 always signs a message the same way.
        key_id = sha256(self.sign("journal-checkpoint", "key id").encode()).hexdigest()[:16]
        self.public_key = PublicKey(key_id, key.public_key().public_bytes_raw())
        # Those that the operator says it replaced. Their checkpoints count, and never their links.
        self.previous_keys = frozenset(previous_keys)

    @classmethod
    def parse(cls, text: str, previous_keys: Iterable[PublicKey] = ()) -> Self:
        if not re.fullmatch(_PREFIX + r"[A-Za-z0-9_-]{43}", text):
            raise ValueError("not a signing key; `refund-gateway keys new --signing` makes one")
        seed = decode(text.removeprefix(_PREFIX))
        return cls(Ed25519PrivateKey.from_private_bytes(seed), previous_keys)

    def trusting(self, previous_keys: Iterable[PublicKey]) -> Self:
        return type(self)(self._private, self.previous_keys.union(previous_keys))

    def sign(self, purpose: str, message: str) -> str:
        return encode(self._private.sign(f"{purpose}\n{message}".encode()))

    def verifies(self, purpose: str, message: str, signature: str) -> bool:
        return self.public_key.verifies(purpose, message, signature)
