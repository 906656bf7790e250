"""The one customer that a scoped key reaches, and what makes a payment theirs."""

from dataclasses import dataclass
from typing import NamedTuple

from gateway.domain.payments import HashedPayer, Payer


class Owner(NamedTuple):
    """One way to name whoever paid."""

    # A customer's id, or an email address in lower case.
    name: str
    # Whose id it is. `None` for an address, and for the id on credit that has no payment.
    processor_id: str | None = None


def hashed_owners_of(payer: Payer, processor_id: str | None) -> set[Owner]:
    """As `owners_of`, with a keyed hash for each name."""
    hashed = payer.hashed or HashedPayer()
    keys = ((hashed.customer, processor_id), (hashed.email, None))
    return {Owner(key, known_at) for key, known_at in keys if key and key in hashed.verified}


def owners_of(payer: Payer, processor_id: str | None) -> set[Owner]:
    """An address that was typed at someone's checkout does not make their account another's."""
    emails = payer.emails if payer.customer_id is None else (payer.customer_email,)
    by_id = {Owner(one, processor_id) for one in (payer.customer_id, payer.other_id) if one}
    return by_id | {Owner(email) for email in emails if email}


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomerScope:
    """It has either `customer` or `email`. Once erased it has neither, and owns nothing."""

    key_id: str
    # The processor's id.
    customer: str | None = None
    # The processor that knows `customer`.
    processor_id: str | None = None
    # In lower case.
    email: str | None = None
    # The merchant's own application gave it, so it is no model's word.
    reference: str | None = None
    # The keyed hash of `customer` or `email`.
    owner_key: str | None = None

    @property
    def owner(self) -> Owner:
        return Owner(self.customer or self.email or "", self.processor_id)

    def owns(self, payer: Payer, processor_id: str | None) -> bool:
        if payer.hashed:
            own = Owner(self.owner_key or "", self.processor_id)
            return own in hashed_owners_of(payer, processor_id)
        name = self.owner.name
        return bool(name and {self.owner, Owner(name)} & owners_of(payer, processor_id))

    def is_named(self, customer: str) -> bool:
        """Whether this id or address is the very one that the key was made for."""
        return customer == self.customer or customer.lower() == self.email

    def owns_history(self, payer: Payer) -> bool:
        """For a payment that it owns. A guest's is kept by their first address, typed or not."""
        if payer.hashed:
            return {payer.hashed.customer, payer.hashed.email} <= {None, self.owner_key}
        return payer.customer_id is not None or self.is_named(payer.email or "")


def namespace(scope: CustomerScope | None) -> tuple[Owner, ...]:
    """What a scope adds to an idempotency key's digest. A customer's next key has the same."""
    return (scope.owner,) if scope else ()
