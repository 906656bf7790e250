"""Whose each request and return is, by keyed hash, as its payments said when it was made."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from gateway.domain.payments import Payer
from gateway.domain.scopes import CustomerScope, Owner, hashed_owners_of, owners_of
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Ledger, Query, Transaction

_OWNED = "SELECT subject FROM owners WHERE owner_key = ? AND processor_id IN ('', ?)"


@dataclass(frozen=True, slots=True)
class OwnerKey:
    key: str
    # Empty for an owner who is the same at every processor.
    processor_id: str

    @classmethod
    def of(cls, ledger: Ledger, owner: Owner) -> Self:
        return cls(ledger.payer_key(owner.name), owner.processor_id or "")

    @classmethod
    def of_payer(cls, ledger: Ledger, payer: Payer, processor_id: str | None) -> set[Self]:
        hashed = hashed_owners_of(payer, processor_id)
        return {cls(one.name, one.processor_id or "") for one in hashed} | {
            cls.of(ledger, owner) for owner in owners_of(payer, processor_id)
        }

    @classmethod
    def of_scope(cls, ledger: Ledger, scope: CustomerScope | None) -> Self | None:
        return cls.of(ledger, scope.owner) if scope else None

    @property
    def params(self) -> list[str]:
        return [self.key, self.processor_id]


def is_owned(column: str) -> str:
    """An SQL condition on a request's or a return's id. It takes an `OwnerKey`'s `params`."""
    return f"{column} IN ({_OWNED})"


def add(tx: Transaction, subject: str, owners: Collection[OwnerKey]) -> None:
    for owner in owners:
        row = {"owner_key": owner.key, "processor_id": owner.processor_id, "subject": subject}
        sql.insert(tx, "owners", row)


def owned_among(owner: OwnerKey, subjects: Sequence[str]) -> Query[set[str]]:
    return Query(
        f"{_OWNED} AND subject IN ({', '.join('?' * len(subjects)) or 'NULL'})",
        [*owner.params, *subjects],
        lambda rows: {row["subject"] for row in rows},
    )


def is_seen(tx: Transaction, ledger: Ledger, scope: CustomerScope | None, subject: str) -> bool:
    """For a request or a return that the caller came upon. One that it named may be an attempt."""
    owner = OwnerKey.of_scope(ledger, scope)
    return owner is None or bool(tx.read(owned_among(owner, [subject])))
