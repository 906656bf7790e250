"""Reads the ledger that a restore replaces, for what it has and the backup lacks.

That ledger may be damaged, so each part is read by itself, and whatever can be read is used.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from gateway.domain.credits import CreditStatus
from gateway.domain.money import Money
from gateway.domain.states import State
from gateway.domain.time import from_millis
from gateway.ledger import signing_keys, store_credits
from gateway.ledger.admin.verification import verify
from gateway.ledger.db import copies
from gateway.ledger.db.sql import LedgerError, Row, Snapshot
from gateway.support.signing import PublicKey, Signer

Opener = Callable[[], AbstractContextManager[Snapshot]]

# What reading rows that are damaged, or that were edited, can raise.
_UNREADABLE = (LedgerError, AttributeError, LookupError, OverflowError, TypeError, ValueError)
_DECISIONS = {
    *("approved", "reduced", "escalated", "overridden", "resolved"),
    *("rejected", "denied", "cancelled"),
}
# The second is an operator's word for a restore that the ledger could not notice.
_WENT_BACK = {"restored", "credits_frozen"}
# For each kind of entry that concerns no request, the field that names what it does concern.
_SUBJECTS = {
    **dict.fromkeys(("flagged", "unflagged"), "payment"),
    **dict.fromkeys(("webhook_added", "webhook_removed"), "id"),
}


class Replaced(StrEnum):
    """How the replaced ledger stands to the backup. Only the first tells all that was lost."""

    DESCENDANT = "descendant"
    MISSING = "missing"
    DAMAGED = "damaged"
    # It lacks some of the backup: it is older, was begun afresh, or came from another backup.
    DIVERGED = "diverged"
    # It descends from the backup, but by way of a restore, which lost something in its turn.
    RESTORED = "restored"


class Topic(StrEnum):
    CREDITS = "credits"
    REDEMPTIONS = "redemptions"
    REVOCATIONS = "revocations"
    FREEZES = "freezes"
    RETURNS = "returns"
    HOLDS = "holds"
    DECISIONS = "decisions"
    ERASURES = "erasures"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Loss:
    """Ids and amounts only, as in the journal."""

    topic: Topic
    at: datetime
    # The kind of its journal entry.
    kind: str
    id: str | None
    amount: Money | None = None
    # The credit of a redemption, the request of a credit, or the payment of a return or a hold.
    of: str | None = None


@dataclass(slots=True)
class Findings:
    replaced: Replaced
    # The first thing that could not be read, or that did not verify.
    damage: str | None = None
    losses: list[Loss] = field(default_factory=list)
    # Both are copies of one ledger, so their keyed hashes agree.
    is_same_ledger: bool = False
    # These can be put back, since each only takes away from what may be spent or sent.
    frozen_agents: list[str] = field(default_factory=list)
    redemptions: list[tuple[str, store_credits.Keyed]] = field(default_factory=list)
    revoked_credits: list[str] = field(default_factory=list)
    # Each with its successor.
    retired_keys: dict[PublicKey, PublicKey] = field(default_factory=dict)


def find(backup: Snapshot, open_replaced: Opener, signer: Signer | None) -> Findings:
    findings = Findings(Replaced.DESCENDANT)

    def check(_backup: Snapshot, replaced: Snapshot, _findings: Findings) -> None:
        if problems := verify(replaced, signer).problems:
            raise LedgerError(problems[0].message)

    for read in (_journal, _erasures, _freezes, _redemptions, _revocations, _keys, check):
        try:
            with open_replaced() as replaced:
                read(backup, replaced, findings)
        except _UNREADABLE as error:
            # The database's own words, without the advice to restore a backup.
            cause = str(error.__cause__ or error) if isinstance(error, LedgerError) else "a bad row"
            findings.replaced, findings.damage = Replaced.DAMAGED, findings.damage or cause
    return findings


def _journal(backup: Snapshot, replaced: Snapshot, findings: Findings) -> None:
    secret = "SELECT value FROM ledger_values WHERE name = 'payer_secret'"
    findings.is_same_ledger = _values(backup, secret) == _values(replaced, secret)
    shared = _last_shared_entry(backup, replaced)
    if shared < _length(backup) or not findings.is_same_ledger:
        findings.replaced = Replaced.DIVERGED
    elif copies.is_unopened_copy(replaced):
        findings.replaced = Replaced.RESTORED
    later = "SELECT * FROM journal WHERE sequence > ? ORDER BY sequence"
    previous, places = None, dict[str, int]()
    for entry in replaced.rows(later, [shared]):
        if entry["kind"] in _WENT_BACK and findings.replaced is Replaced.DESCENDANT:
            findings.replaced = Replaced.RESTORED
        # Revoking unspent credit cancels its request too, which is no second loss.
        frees = [(kind, entry["request_id"]) for kind in ("credit_revoked", "credit_released")]
        if entry["kind"] != "cancelled" or previous not in frees:
            findings.losses.extend(_losses_in(entry))
        previous = (entry["kind"], entry["request_id"])
        _note_unspent(findings.losses, places, entry)


def _note_unspent(losses: list[Loss], places: dict[str, int], entry: Row) -> None:
    """A lost credit is listed at what is still owed. `places` has where each is in the list."""
    detail = json.loads(entry["detail"])
    if entry["kind"] == "credit_issued":
        places[detail["credit"]] = len(losses) - 1
    elif (place := places.get(detail.get("credit"))) is not None:
        has_ended = detail["status"] in (CreditStatus.REVOKED, CreditStatus.EXPIRED)
        unspent = 0 if has_ended else detail["amount"] - detail["redeemed"]
        losses[place] = replace(losses[place], amount=Money(unspent, detail["currency"]))


def _last_shared_entry(backup: Snapshot, replaced: Snapshot) -> int:
    """Each hash covers all before it, so two journals that have parted never meet again."""
    hashed = "SELECT hash FROM journal WHERE sequence = ?"
    low, high = 0, _length(backup)
    while low < high:
        middle = (low + high + 1) // 2
        if _values(backup, hashed, middle) == _values(replaced, hashed, middle):
            low = middle
        else:
            high = middle - 1
    return low


def _losses_in(entry: Row) -> Iterator[Loss]:
    """What was paid at a processor is left out: it comes back from there."""
    kind, request, at = str(entry["kind"]), entry["request_id"], from_millis(entry["at"])
    detail = json.loads(entry["detail"])
    legs = detail.get("movements", ())
    if kind == "credit_issued":
        yield Loss(Topic.CREDITS, at, kind, detail["credit"], _money(detail), request)
    elif "redemption" in detail:
        spent = Money(detail["redemption_amount"], detail["currency"])
        yield Loss(Topic.REDEMPTIONS, at, kind, detail["redemption"], spent, detail["credit"])
    elif kind in ("credit_revoked", "revocation_put_back"):
        unspent = Money(detail["amount"] - detail["redeemed"], detail["currency"])
        yield Loss(Topic.REVOCATIONS, at, kind, detail["credit"], unspent, request)
    elif kind in ("frozen", "unfrozen"):
        yield Loss(Topic.FREEZES, at, kind, detail["agent"])
    elif kind.startswith("return_"):
        yield Loss(Topic.RETURNS, at, kind, detail["return"], of=detail.get("payment"))
    elif kind == "requested":
        for leg in (leg for leg in legs if leg["state"] == State.HELD):
            yield Loss(Topic.HOLDS, at, "held", request, _money(leg), leg["payment"])
    elif kind in _DECISIONS:
        for leg in legs or [detail]:
            amount = _money(leg) if "amount" in leg else None
            yield Loss(Topic.DECISIONS, at, kind, request, amount, leg.get("payment"))
    elif kind in _SUBJECTS:
        yield Loss(Topic.OTHER, at, kind, detail[_SUBJECTS[kind]])
    elif kind == "erased" and detail["remarks"]:
        yield Loss(Topic.ERASURES, at, "remarks_erased", None)


def _erasures(backup: Snapshot, replaced: Snapshot, findings: Findings) -> None:
    """The journal only counts them. One matters if the backup brings the data back."""
    for table in ("requests", "returns"):
        is_whole = f"SELECT id FROM {table} WHERE id = ? AND erased_at IS NULL"
        for row in replaced.rows(f"SELECT id, erased_at FROM {table} WHERE erased_at IS NOT NULL"):
            if _values(backup, is_whole, row["id"]):
                at = from_millis(row["erased_at"])
                findings.losses.append(Loss(Topic.ERASURES, at, "erased", row["id"]))


def _freezes(backup: Snapshot, replaced: Snapshot, findings: Findings) -> None:
    frozen = "SELECT agent_id FROM freezes"
    findings.frozen_agents = sorted({*_values(replaced, frozen)} - {*_values(backup, frozen)})


def _redemptions(backup: Snapshot, replaced: Snapshot, findings: Findings) -> None:
    is_lacking = """
        SELECT id FROM store_credits WHERE id = ? AND currency = ?
        AND NOT EXISTS (SELECT 1 FROM redemptions WHERE id = ? OR key_digest = ?)
    """
    for row in replaced.rows("SELECT * FROM redemptions WHERE amount > 0 ORDER BY id"):
        names = (row[column] for column in ("credit_id", "currency", "id", "key_digest"))
        if _values(backup, is_lacking, *names):
            findings.redemptions.append((row["key_digest"], store_credits.read_keyed(row)))


def _revocations(backup: Snapshot, replaced: Snapshot, findings: Findings) -> None:
    revoked = f"SELECT id FROM store_credits WHERE status = '{CreditStatus.REVOKED}'"
    is_open = f"SELECT id FROM store_credits WHERE id = ? AND status <> '{CreditStatus.REVOKED}'"
    for credit_id in _values(replaced, revoked):
        findings.revoked_credits.extend(_values(backup, is_open, credit_id))


def _keys(_backup: Snapshot, replaced: Snapshot, findings: Findings) -> None:
    findings.retired_keys = signing_keys.retired_in(replaced)


def _money(detail: dict[str, Any]) -> Money:
    return Money(detail["amount"], detail["currency"])


def _length(ledger: Snapshot) -> int:
    [row] = ledger.rows("SELECT COALESCE(MAX(sequence), 0) AS length FROM journal")
    return int(row["length"])


def _values(ledger: Snapshot, sql: str, *params: str | int) -> list[str]:
    """Of a statement that selects one column, by its bare name."""
    column = sql.split()[1]
    return [row[column] for row in ledger.rows(sql, params)]
