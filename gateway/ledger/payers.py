"""The keyed hashes by which the ledger knows that two payments are one customer's."""

from gateway.domain.payments import Payer, Payment
from gateway.ledger.db.sql import Ledger


def keys_of(ledger: Ledger, payer: Payer) -> tuple[str | None, str | None]:
    """By which they are known at their processor, and by which at any other."""
    if payer.hashed:
        return payer.hashed.key, payer.hashed.email
    email_key = ledger.payer_key(payer.email) if payer.email else None
    if payer.customer_id:
        return ledger.payer_key(payer.customer_id), email_key
    card = payer.card_fingerprint
    return email_key or (ledger.payer_key(card) if card else None), email_key


def payer_keys(ledger: Ledger, payment: Payment) -> tuple[str, str | None]:
    """A payer of whom nothing is known has only this payment."""
    key, email_key = keys_of(ledger, payment.payer)
    return key or ledger.payer_key(payment.id), email_key
