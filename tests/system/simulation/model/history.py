"""Traces each payout to the call that asked for it, and gathers what was said of each request."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tests.system.simulation import evidence as terms
from tests.system.simulation.evidence import Act, Call, Claim, Movement, Payout

# A processor's times are whole seconds, and the ledger's are whole milliseconds.
ROUNDING = 1.002
# Before a resend, the target is read again within this time.
_LAST_LOOK = terms.PROCESSOR_TIMEOUT + 3
_GIVES_BACK = ("cancel_now", "cancel_later", "pause", "close")


@dataclass(frozen=True, eq=False)
class Sent:
    """A payout that the gateway made, or an action with a payout that stands for its value."""

    payout: Payout
    movement: Movement
    # When it was reserved, and what the gateway was working on then.
    at: float
    during: Call
    # The approvals that had been given by then, or were being given.
    votes: list[Call]
    act: Act | None = None
    # Its target was renewed, or changed in the dashboard, between the gateway's read and its call.
    was_overtaken: bool = False

    @property
    def origin(self):
        return self.movement.origin

    @property
    def ticket(self):
        return self.origin.ticket

    @property
    def request_id(self):
        return self.movement.request_id

    def cents(self, amount):
        return amount * terms.USD_PER_UNIT[self.payout.currency]


class History:
    def __init__(self, evidence):
        self.evidence = evidence
        self.by_tag, self.legs = defaultdict(list), defaultdict(list)
        for movement in evidence.movements.values():
            self.legs[movement.request_id].append(movement)
        self.verdicts = defaultdict(list)
        for verdict in evidence.verdicts:
            self.verdicts[verdict.told["id"]].append(verdict)
        self.by_staff, self.unexplained, self.given = [], [], []
        for payout in evidence.payouts.values():
            self.by_tag[payout.tag].append(payout)
            if payout.is_outside:
                self.by_staff.append(payout)
            elif sent := self._explain(payout):
                self.given.append(sent)
            else:
                self.unexplained.append(payout)
        for act in evidence.acts:
            if act.dispatch:
                self._add_act(act)
        self.given.sort(key=lambda one: one.at)
        self.sent = [one for one in self.given if not one.ticket.wish]
        self.acted = [one for one in self.given if one.act]
        self.refunds_of_time = [one for one in self.given if one.ticket.wish and not one.act]
        # Each summary that anyone was given, and the span within which it must have been true.
        self.statements = [(c.began, c.ended, c.answer) for c in evidence.calls if c.answer]
        self.statements += ((at, at, summary) for at, summary in evidence.callbacks)

    def told_of(self, one):
        """What was said of its request, with no restore between that and its reservation."""
        was_lost = self.evidence.was_lost
        return [
            told
            for _, ended, told in self.statements
            if told["id"] == one.request_id
            if not (was_lost(ended, by=one.at) or was_lost(one.at, by=ended))
        ]

    def acts_of(self, tag):
        return [act for act in self.evidence.acts if act.tag == tag]

    def verdicts_on(self, request_id, by):
        """Those on its claim, oldest first."""
        return [verdict for verdict in self.verdicts[request_id] if verdict.at <= by]

    def claim_of(self, movement, by):
        """Its own or, with none, the goods of the returns that had been opened for its request."""
        if claim := movement.origin.ticket.claim:
            return claim
        goods = Counter()
        for leg in self.legs[movement.request_id]:
            for rma in self.returns_opened_for(leg, by):
                goods.update(dict(rma.origin.goods))
        return Claim(tuple(sorted(goods.items()))) if goods else None

    def order_of(self, movement):
        purchase = self.evidence.purchases.get(movement.payment)
        return purchase and purchase.order

    def processor_of(self, payout):
        return self.evidence.purchases[payout.payment].processor

    def leg_of(self, request_id, payment):
        """After a restore, each leg of a split is a request of its own, known by the leg's id."""
        request_id = self.evidence.movements[request_id].request_id
        return next((leg for leg in self.legs[request_id] if leg.payment == payment), None)

    def returns_opened_for(self, movement, by):
        """Those that the ledger had at that time."""
        return [
            rma
            for rma in self.evidence.returns.values()
            if rma.opened <= by and not self.evidence.was_lost(rma.opened, by)
            if self.refund_of(rma) is movement
        ]

    def refund_of(self, rma):
        """The leg that a return was opened for, if any."""
        return rma.origin.subject and self.leg_of(rma.origin.subject, rma.origin.purchase.id)

    def _add_act(self, act):
        target, dispatch = act.target, act.dispatch
        payout = Payout(
            id=f"{act.step} by {act.tag}",
            kind=terms.ACTION,
            payment=act.payment if act.payment and act.step in _GIVES_BACK else target.id,
            account=target.account,
            amount=max(0, act.value or 0),
            currency=target.currency,
            made=act.made,
            is_outside=False,
            tag=act.tag,
            ticket=None,
        )
        if (sent := self._explain(payout)) is None:
            self.unexplained.append(payout)
            return
        read = sent.during.began if dispatch.during is sent.during else dispatch.at - _LAST_LOOK
        if was_overtaken := self.evidence.was_changed(target, read, act.made):
            payout.amount = 0
        self.given.append(replace(sent, act=act, was_overtaken=was_overtaken))

    def _explain(self, payout):
        movement = self.evidence.movements.get(payout.tag)
        reservations = [r for r in movement.reservations if r[0] <= payout.made] if movement else ()
        if not reservations or not movement.origin.ticket:
            return None
        at, during = reservations[-1]
        votes = [
            call
            for call in self.evidence.calls
            if call.began <= at and not self.evidence.was_lost(call.began, by=at)
            if _is_yes_to(movement, call)
        ]
        return Sent(payout, movement, at, during, votes)


def _is_yes_to(movement, call):
    if call.kind == "override":
        return call is movement.origin
    is_void = call.refusal or (call.answer and call.answer.get("counted") is False)
    return (call.kind, call.subject) == ("approve", movement.request_id) and not is_void
