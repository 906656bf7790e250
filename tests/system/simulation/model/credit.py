"""Store credit is never spent beyond its amount, or once it has ended, restores included."""

from itertools import combinations

from tests.system.simulation import evidence as terms
from tests.system.simulation.model.history import ROUNDING


def misspent(history):
    evidence = history.evidence
    issued = {one.payout.id: one for one in history.sent if one.payout.kind == terms.STORE_CREDIT}
    for credit_id, one in issued.items():
        if (spent := evidence.spent(credit_id)) > one.payout.amount:
            yield f"{spent} was spent of {credit_id}, which is for {one.payout.amount}"
    for redemption in evidence.redemptions.values():
        one, call = issued[redemption.credit_id], redemption.origin
        if (call.subject, call.amount) != (redemption.credit_id, redemption.amount):
            yield f"{redemption.id} is not what the till asked for"
        if redemption.at > one.payout.revoked:
            yield f"{redemption.id} spent credit that had been revoked"
        age = evidence.clock(redemption.at) - evidence.clock(one.at)
        if (days := one.ticket.expires_in_days) and age > days * 86400 + ROUNDING:
            yield f"{redemption.id} spent credit that had expired"
    for first, second in combinations(evidence.redemptions.values(), 2):
        if first.origin.key == second.origin.key and not evidence.was_lost(first.at, by=second.at):
            yield f"{first.id} and {second.id} both pay for {first.origin.key}"
