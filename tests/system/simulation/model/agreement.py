"""Nothing that moved money is missing from the ledger, and the ledger claims nothing more."""

from tests.system.simulation import evidence as terms
from tests.system.simulation.evidence import PAID


def disagreements(history):
    evidence = history.evidence
    rows = [row for row in evidence.books.rows if row["kind"] != terms.ACTION]
    past = evidence.past_refunds.keys()
    for missing in past - {row["processor_refund_id"] for row in rows}:
        yield f"{missing} was made before the gateway was there, and was never imported"
    since = [row for row in rows if row["processor_refund_id"] not in past]
    yield from between(evidence, evidence.payouts.values(), since)


def between(evidence, payouts, rows):
    unmatched = {
        row["id"] if row["request_id"] else row["processor_refund_id"]: row for row in rows
    }
    forgotten = {payout.tag for payout in payouts if evidence.is_forgotten_rejection(payout)}
    for key, theirs in (entry for payout in payouts for entry in _entries(evidence, payout)):
        row = unmatched.pop(key, None)
        if row is None:
            if theirs["state"] in PAID:
                yield f"{key} moved money, and is not in the ledger"
        elif key in forgotten and row["state"] not in PAID and not row["processor_refund_id"]:
            continue  # The ledger has lost Adyen's acknowledgement too, and nothing was paid.
        elif row["state"] in ("expired", "rejected", "denied") and theirs["state"] not in PAID:
            continue  # A restore lost its approval, and it ended before its refund was seen to die.
        elif differences := {k: (v, row[k]) for k, v in theirs.items() if v != row[k]}:
            yield f"{key} differs, as (paid, recorded): {differences}"
    for row in unmatched.values():
        if row["state"] in PAID:
            yield f"{row['id']} is {row['state']}, and the customer does not have it"


def _entries(evidence, payout):
    """The rows that it should have: by what each is known, and its columns."""
    columns = {"state": payout.state, "account": payout.account}
    if payout.payment in evidence.purchases:
        columns["payment_id"] = payout.payment
    if not payout.is_outside:
        if payout.state != "lost":
            yield payout.tag, columns | _as_sent(evidence, payout)
        return
    # The staff's credit note is recorded as its refund, and the credit beside that.
    if payout.cash:
        yield payout.refund_id, columns | {"amount": payout.cash}
    if credit := payout.amount - payout.cash:
        yield payout.id, columns | {"amount": credit, "state": "succeeded"}


def _as_sent(evidence, payout):
    columns = {"kind": payout.kind, "amount": payout.amount}
    if movement := evidence.movements.get(payout.tag):
        columns["agent_id"] = movement.agent
    if payout.kind == terms.STORE_CREDIT:
        return columns | {"redeemed": evidence.spent(payout.id)}
    if payout.state not in PAID and payout.cash < payout.amount:
        columns["state"] = "succeeded"  # The rest of a credit note outlives its refund.
    return columns | {"processor_refund_id": payout.refund_id or payout.id}
