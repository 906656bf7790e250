"""Identifiers and digests."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime

from gateway.domain.time import to_millis

_MARK_LENGTH = 6
# Square's idempotency keys leave no room for a longer id, so two claims' marks displace randomness.
_CLAIM_MARKS = (slice(21, 25), slice(25, 29))
_BEFORE_CLAIMS = slice(21)
_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def new_id(prefix: str, now: datetime) -> str:
    # Leading with the time keeps inserts at the end of the ledger's indexes.
    return f"{prefix}_{to_millis(now):011x}{secrets.token_hex(8)}"


def is_return(any_id: str) -> bool:
    return any_id.startswith("ret_")


def new_movement_id(agent_id: str, now: datetime, claims: Sequence[str] = ()) -> str:
    """It bears marks of its claims and of its agent, for a ledger that has lost it.

    The processor's copy then says what it made good, and whose caps it counts in.
    """
    stem = new_id("ref", now)[:-2]
    for place, subject in zip(_CLAIM_MARKS, claims, strict=False):
        stem = stem[: place.start] + _claim_mark(stem, subject) + stem[place.stop :]
    return stem + _mark(stem, agent_id)


def bears_claim(movement_id: str, subject: str) -> bool:
    """Wrongly true once in 32,768, which can only keep something from being paid."""
    return _claim_mark(movement_id, subject) in (movement_id[place] for place in _CLAIM_MARKS)


def _claim_mark(movement_id: str, subject: str) -> str:
    return _mark(movement_id[_BEFORE_CLAIMS], subject)[:4]


def agent_of(movement_id: str, agents: Iterable[str]) -> str | None:
    stem, mark = movement_id[:-_MARK_LENGTH], movement_id[-_MARK_LENGTH:]
    return next((agent for agent in agents if _mark(stem, agent) == mark), None)


def _mark(stem: str, name: str) -> str:
    return hashlib.sha256(f"{stem}{name}".encode()).hexdigest()[:_MARK_LENGTH]


def digest(*parts: object) -> str:
    """SHA-256 of the parts as canonical JSON, in hex."""
    return hashlib.sha256(_canonical_json(parts).encode()).hexdigest()
