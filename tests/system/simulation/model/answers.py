"""Every answer is true: about whether money moved, and about which return it was for."""

from collections import defaultdict

from tests.system.simulation.evidence import ACTION, OPEN, PAID, REFUND
from tests.system.simulation.model.debts import is_for_return

_LONGEST_STALL = 60


def lies(history):
    evidence = history.evidence
    for began, ended, told in history.statements:
        if told["kind"] == ACTION:
            continue
        every = []
        for leg in told["legs"]:
            # A restore undoes a decision, and the request may then end otherwise.
            payouts = [p for p in history.by_tag[leg["id"]] if not evidence.was_lost(ended, p.made)]
            every += payouts
            if not _is_true(leg, payouts, began, ended):
                held = [(p.id, p.amount, p.state) for p in payouts]
                yield f"{leg['id']} was called {leg['state']}, and the customer has {held}"
        moved = "yes" if told.get("repeat") == "duplicate" else told["money_moved"]
        if moved == "yes" and not any(p.made <= ended for p in every):
            yield f"{told['id']} was said to have moved money, and had not"
        if moved == "no" and any(p.made < began and p.died > ended for p in every):
            yield f"{told['id']} was said to have moved no money, and had"
    for one in history.sent:
        if one.during.refusal or (one.origin.kind == "ask" and one.origin.refusal):
            yield f"{one.payout.id} was paid by a call that was answered with an error"


def wrong_returns(history):
    """Asked about one return, an agent takes "paid" or "held" to be about that return."""
    for call in history.evidence.calls:
        if call.kind == "ask" and call.answer and call.answer["state"] in (*PAID, *OPEN):
            rma, request_id = call.ticket.return_id, call.answer["id"]
        elif call.kind in ("open return", "pass", "fail") and call.receipt:
            rma, request_id = call.receipt["id"], call.receipt["refund"]
        else:
            continue
        if rma and request_id and not _is_for(history, request_id, rma, call):
            yield f"{call.kind} about {rma} was answered with {request_id}, which is not for it"


def false_receipts(history):
    redemptions = history.evidence.redemptions
    for call in history.evidence.calls:
        if call.kind == "redeem" and call.receipt:
            named = redemptions.get(call.receipt["id"])
            if named is None or named.origin.key != call.key:
                yield f"{call.key} was said to be paid for, and was not"
    for redemption in redemptions.values():
        if redemption.origin.refusal:
            yield f"{redemption.id} was spent by a call that was answered with an error"


def silences(history):
    """An agent whose last answer has been overtaken must have been called back."""
    evidence, paid = history.evidence, defaultdict(bool)
    for row in evidence.books.rows:
        paid[row["request_id"]] |= row["state"] in PAID
    called_back = {summary["id"]: summary["money_moved"] for _, summary in evidence.callbacks}
    for call in evidence.calls:
        if call.kind != "ask" or not call.answer or call.answer["repeat"]:
            continue
        request_id, moved = call.answer["id"], call.answer["money_moved"]
        truth = "yes" if paid[request_id] else "no"
        is_excused = (
            evidence.was_lost(evidence.movements[request_id].created)
            # Store credit that a restore took leaves its hold open again, which is no outcome.
            or any(payout.state == "lost" for payout in history.by_tag[request_id])
            or (moved == "unknown" and died_owing(evidence, call, evidence.unconfirmed_commits))
        )
        if (last := called_back.get(request_id, moved)) != truth and not is_excused:
            yield f"{call.who} was last told {last} of {request_id}, and the truth is {truth}"


def died_owing(evidence, call, failures):
    """The known gap: the ledger failed this call, and a gateway died before making that good."""
    return any(
        call.began <= failure <= call.ended and failure <= crash < call.ended + _LONGEST_STALL
        for failure in failures
        for crash in evidence.crashes
    )


def _is_true(leg, payouts, began, ended):
    if leg["state"] in PAID:
        return any(
            leg["amount"] == p.amount and _since(leg["state"], p) <= ended
            for p in payouts
            if leg["processor_refund_id"] == p.refund_id or leg["processor_refund_id"] == p.id
        )
    if leg["state"] == "held":
        return all(p.made >= began or p.died <= ended for p in payouts)
    return leg["state"] in OPEN or all(p.died <= ended for p in payouts)


def _since(state, payout):
    """A refund has not succeeded while its processor has it as pending."""
    return payout.completed if (state, payout.kind) == ("succeeded", REFUND) else payout.made


def _is_for(history, request_id, rma, call):
    legs = history.legs[history.evidence.movements[request_id].request_id]
    return any(is_for_return(history, leg, rma, call.ended) for leg in legs)
