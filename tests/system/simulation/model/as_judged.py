"""What was judged is what is sent: the payment, the account, the form and the amount."""

from math import inf

from tests.system.simulation import evidence as terms


def alterations(history):
    for one in history.sent:
        payout, ticket = one.payout, one.ticket
        places = {(ticket.given_against(p), p.currency): p.account for p, _ in ticket.legs}
        place = payout.payment, payout.currency
        if place not in places or payout.account != (None if ticket.is_goodwill else places[place]):
            yield f"{payout.id} is on {place}, which {ticket.name} does not name"
            continue
        has_no_metadata = payout.cash and history.processor_of(payout) in terms.NO_METADATA
        name = None if has_no_metadata and not ticket.is_by_sdk else ticket.name
        if (payout.kind, payout.ticket) != (ticket.kind, name):
            yield f"{payout.id} is a {payout.kind} for {payout.ticket}, and not {ticket}"
        if ticket.kind == terms.CREDIT_NOTE and payout.cash != ticket.cash:
            yield f"{payout.id} refunds {payout.cash}, and not {ticket.cash}"
        allowed = {ticket.amounts[payout.payment] or one.movement.asked}
        if len(ticket.legs) == 1:
            allowed |= {vote.amount for vote in one.votes}
        if payout.amount not in allowed:
            yield f"{payout.id} is for {payout.amount}, which nobody asked for or approved"
        yield from _ceilings_passed(history, one)


def _ceilings_passed(history, one):
    """The only word of an approver whose yes was taken is a ceiling."""
    approvals = (told["approval"] for told in history.told_of(one) if told["approval"])
    counted = {who for a in approvals if a["status"] == "approved" for who in a["approved_by"]}
    for vote in one.votes:
        has_spoken_once = sum(other.who == vote.who for other in one.votes) == 1
        is_final = has_spoken_once and vote.answer and vote.who in counted
        if is_final and one.payout.amount > (vote.amount or inf):
            yield f"{one.payout.id} is for more than the {vote.amount} that {vote.who} approved"
