"""Nothing that moved money is missing from the ledger, and the ledger claims nothing more."""

from tests.system.simulation import evidence as terms
from tests.system.simulation.evidence import PAID


def disagreements(history):
    evidence = history.evidence
    return between(evidence, evidence.payouts.values(), evidence.books.rows)


def between(evidence, payouts, rows):
    unmatched = {
        row["id"] if row["request_id"] else row["processor_refund_id"]: row for row in rows
    }
    for payout in payouts:
        # Of what staff give, only refunds are listed for the gateway to find.
        if payout.state == "lost" or (payout.is_outside and not payout.cash):
            continue
        theirs = _as_paid(evidence, payout)
        row = unmatched.pop(payout.refund_id if payout.is_outside else payout.tag, None)
        if row is None:
            if theirs["state"] in PAID:
                yield f"{payout.id} moved money, and is not in the ledger"
        elif differences := {k: (v, row[k]) for k, v in theirs.items() if v != row[k]}:
            yield f"{payout.id} differs, as (paid, recorded): {differences}"
    for row in unmatched.values():
        if row["state"] in PAID:
            yield f"{row['id']} is {row['state']}, and the customer does not have it"


def _as_paid(evidence, payout):
    """The columns of its row, as they should be."""
    columns = {"state": payout.state, "account": payout.account}
    if payout.payment in evidence.purchases:
        columns["payment_id"] = payout.payment
    if payout.is_outside:
        return columns | {"amount": payout.cash}
    columns |= {"kind": payout.kind, "amount": payout.amount}
    if movement := evidence.movements.get(payout.tag):
        columns["agent_id"] = movement.agent
    if payout.kind == terms.STORE_CREDIT:
        return columns | {"redeemed": evidence.spent(payout.id)}
    if payout.state not in PAID and payout.cash < payout.amount:
        columns["state"] = "succeeded"  # The rest of a credit note outlives its refund.
    return columns | {"processor_refund_id": payout.refund_id or payout.id}
