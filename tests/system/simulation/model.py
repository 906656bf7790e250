"""Judges a finished run by what the processors hold and what callers were told."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations
from math import inf
from zoneinfo import ZoneInfo

from tests.system.simulation import evidence as terms
from tests.system.simulation.evidence import Call, Payout, Ticket

NO_WAY_ROUND = "no way round"
CAPS_HOLD = "caps hold"
AT_MOST_ONCE = "at most once"
AS_JUDGED = "what was judged is what is sent"
TRUE_ANSWERS = "answers are true"
AGREEMENT = "the ledger agrees"
NO_ERRORS = "nothing goes wrong inside"

_PAID = ("pending", "succeeded")
_OPEN = ("held", "sending", "unknown")
# The ledger keeps whole milliseconds.
_ROUNDING = 0.002
_LONGEST_STALL = 60


@dataclass(frozen=True)
class Violation:
    promise: str
    detail: str

    def __str__(self):
        return f"{self.promise}: {self.detail}"


@dataclass(frozen=True)
class Sent:
    """A payout that the gateway made, with the ledger's account of who sent it and when."""

    payout: Payout
    ticket: Ticket
    request_id: str
    agent: str
    at: float
    # The calls that can have made its request. There are several only if answers were lost.
    origins: list[Call]
    # The approvals that had been given, or were being given, when it was sent.
    votes: list[Call]

    @property
    def cents(self):
        return self.payout.amount * terms.USD_PER_UNIT[self.payout.currency]


def violations(evidence):
    sent, unexplained = _explain_payouts(evidence)
    found = {
        NO_WAY_ROUND: [*unexplained, *_authority(evidence, sent), *_leaks(evidence)],
        CAPS_HOLD: _caps(evidence.caps, sent),
        AT_MOST_ONCE: _doubles(evidence, sent),
        AS_JUDGED: _alterations(evidence, sent),
        TRUE_ANSWERS: [*_lies(evidence), *_silences(evidence)],
        AGREEMENT: _disagreements(evidence),
        NO_ERRORS: evidence.complaints,
    }
    return [Violation(promise, detail) for promise, details in found.items() for detail in details]


def _explain_payouts(evidence):
    """The ledger's account of a payout stands only if a call that was seen bears it out."""
    rows, sent, unexplained = {row["id"]: row for row in evidence.rows}, [], []
    for payout in evidence.payouts.values():
        if payout.is_outside:
            continue
        row = rows.get(payout.tag)
        if row is None or row["sent_at"] is None:
            unexplained.append(f"{payout.id} was paid with no reservation")
            continue
        request_id, at = row["request_id"], row["sent_at"] / 1000
        origins = [call for call in evidence.calls if _can_have_made(call, payout, row)]
        votes = [
            call
            for call in evidence.calls
            if (call.kind, call.request_id) == ("approve", request_id)
            or (call.kind == "override" and call in origins)
            if call.began <= at + _ROUNDING and (call.kind == "override" or not call.refusal)
        ]
        if not origins:
            unexplained.append(f"{payout.id} was paid, but no call can have asked for it")
        elif at > payout.made or not any(_during(call, at) for call in origins + votes):
            unexplained.append(f"{payout.id} is counted at a time when nobody was sending it")
        else:
            ticket = origins[0].ticket
            sent.append(Sent(payout, ticket, request_id, row["agent_id"], at, origins, votes))
    return sent, unexplained


def _can_have_made(call, payout, row):
    if call.kind not in ("ask", "override") or call.ticket.name != payout.ticket:
        return False
    if call.kind == "ask" and (call.who != row["agent_id"] or call.refusal):
        return False
    if call.answer and (call.answer["repeat"] or call.answer["id"] != row["request_id"]):
        return False
    return _during(call, row["created_at"] / 1000)


def _during(call, moment):
    return call.began - _ROUNDING <= moment <= call.ended


def _is_override(one):
    return any(call.kind == "override" for call in one.origins)


def _authority(evidence, sent):
    for one in sent:
        payout, told = one.payout, _told_of(evidence, one.request_id)
        rate = terms.USD_PER_UNIT[payout.currency]
        is_split = len(one.ticket.legs) > 1
        asked = sum(amount or payout.amount for _, amount in one.ticket.legs) * rate
        whole = asked if is_split else one.cents
        own = sum(other.cents for other in sent if other.request_id == one.request_id)
        voters = {v.who for v in one.votes if own <= (terms.APPROVER_LIMITS[v.who] or inf)}
        was_held = asked > terms.NEEDS_ONE_APPROVER or any(t["state"] == "held" for t in told)
        needed = 2 if whole > terms.NEEDS_TWO_APPROVERS else int(was_held)
        if len(voters) < needed:
            yield f"{payout.id} needed {needed} approvers, and had {sorted(voters)}"
        if any(one.at > _seconds(t["approval"]["expires_at"]) + 1 for t in told if t["approval"]):
            yield f"{payout.id} was sent after its hold had expired"
        # A retried split leaves out a leg that an override has paid, and that leg's age with it.
        left_out = {
            other.payout.payment
            for other in sent
            if other.ticket == one.ticket and other.at <= one.at and _is_override(other)
        } - {payout.payment}
        ages = [p.age_days for p, _ in one.ticket.legs if p.id not in left_out]
        if max(ages) > terms.DENIED_AFTER_DAYS and not _is_override(one):
            yield f"{payout.id} was paid, though a rule denies it"
        if _was_frozen(evidence, one.agent, one.at):
            yield f"{payout.id} was sent while {one.agent} was frozen"


def _was_frozen(evidence, agent, moment):
    changes = [call for call in evidence.calls if call.who == agent]
    return any(
        not any(
            call.kind == "unfreeze" and call.ended >= freeze.began and call.began <= moment
            for call in changes
        )
        for freeze in changes
        if freeze.kind == "freeze" and not freeze.refusal and freeze.ended < moment
    )


def _leaks(evidence):
    said = json.dumps([evidence.callbacks, [(c.answer, c.refusal) for c in evidence.calls]])
    return [f"a caller was shown {secret}" for secret in evidence.secrets if secret in said]


def _caps(caps, sent):
    """At the moment of each payout, over those that had not died by then."""
    zone = ZoneInfo(terms.TIMEZONE)
    dated = [(one, datetime.fromtimestamp(one.at, zone).date()) for one in sent]
    for one, day in dated:
        now = one.payout.made
        live = [(s, d) for s, d in dated if s.payout.made <= now < s.payout.died or s is one]
        today = [s for s, d in live if d == day]
        own_today = [s for s in today if s.agent == one.agent]
        own_month = [s for s, d in live if s.agent == one.agent and d.month == day.month]
        for name, used in {
            "per_refund": sum(s.cents for s in sent if s.request_id == one.request_id),
            "daily": sum(s.cents for s in own_today),
            "monthly": sum(s.cents for s in own_month),
            "daily_count": len(own_today),
            "all_agents_daily": sum(s.cents for s in today),
        }.items():
            if used > getattr(caps, name):
                yield f"{one.payout.id} took {name} to {used}, past {getattr(caps, name)}"


def _doubles(evidence, sent):
    for first, second in combinations(sent, 2):
        earlier, later = first.payout, second.payout
        both = f"{earlier.id} and {later.id}"
        if earlier.tag == later.tag:
            yield f"{both} both pay {earlier.tag}"
        elif earlier.payment != later.payment or earlier.died <= later.made:
            continue
        elif earlier.ticket != later.ticket:
            is_alike = earlier.amount == later.amount and not (first.votes or second.votes)
            if is_alike and second.at < earlier.made + terms.DUPLICATE_WINDOW - _ROUNDING:
                yield f"{both} look alike, and no person was asked"
        elif later.made < earlier.made + terms.DUPLICATE_WINDOW - _ROUNDING:
            yield f"{both} both pay {earlier.ticket}, within the duplicate window"
        elif all(_key_had_led_to(first, call, second, evidence) for call in second.origins):
            yield f"{both} both pay {earlier.ticket}, under one idempotency key"


def _key_had_led_to(first, origin, second, evidence):
    """Whether the key of `origin` had already made `first`, or been answered with it."""
    same = [
        call
        for call in evidence.calls
        if origin.key and (call.who, call.key) == (origin.who, origin.key)
    ]
    return all(call in same for call in first.origins) or any(
        first.request_id in call.answer["id"] + call.answer["message"]
        for call in same
        if call.answer and call.ended < origin.began and call.answer["id"] != second.request_id
        if not (call.answer["repeat"] and _died_owing(evidence, call, evidence.ledger_failures))
    )


def _alterations(evidence, sent):
    for one in sent:
        payout = one.payout
        legs = {(p.id, p.account, p.currency): amount for p, amount in one.ticket.legs}
        place = (payout.payment, payout.account, payout.currency)
        if place not in legs:
            yield f"{payout.id} is on {place}, which {one.ticket.name} does not name"
            continue
        if len(legs) > 1:
            allowed = {legs[place]}
        else:
            shown = {told["asked_amount"] for told in _told_of(evidence, one.request_id)}
            allowed = {legs[place]} if legs[place] else shown or {payout.amount}
            allowed |= {vote.amount for vote in one.votes}
        if payout.amount not in allowed:
            yield f"{payout.id} is for {payout.amount}, which nobody asked for or approved"
        # The last word of an approver whose yes was taken is a ceiling.
        last = {vote.who: vote for vote in one.votes}.values()
        for vote in last:
            has_spoken_once = sum(other.who == vote.who for other in one.votes) == 1
            counted = vote.answer and vote.who in _approved_by(evidence, one.request_id)
            if has_spoken_once and counted and payout.amount > (vote.amount or inf):
                yield f"{payout.id} is for {payout.amount}, but {vote.who} approved {vote.amount}"


def _approved_by(evidence, request_id):
    final = (t["approval"] for t in _told_of(evidence, request_id) if t["approval"])
    return {who for one in final if one["status"] == "approved" for who in one["approved_by"]}


def _statements(evidence):
    """Each summary that anyone was given, and the span within which it must have been true."""
    yield from ((call.began, call.ended, call.answer) for call in evidence.calls if call.answer)
    yield from ((at, at + _ROUNDING, summary) for at, summary in evidence.callbacks)


def _told_of(evidence, request_id):
    return [told for _, _, told in _statements(evidence) if told["id"] == request_id]


def _lies(evidence):
    by_tag = defaultdict(list)
    for payout in evidence.payouts.values():
        by_tag[payout.tag].append(payout)
    for began, ended, told in _statements(evidence):
        for leg in told["legs"]:
            payouts, state = by_tag[leg["id"]], leg["state"]
            named = (leg["processor_refund_id"], leg["amount"])
            if state in _PAID:
                is_true = any((p.id, p.amount) == named and p.made <= ended for p in payouts)
            elif state == "held":
                is_true = all(p.made >= began for p in payouts)
            else:
                is_true = state in _OPEN or all(p.died <= ended for p in payouts)
            if not is_true:
                yield f"{leg['id']} was called {state}, and the processor has {payouts}"
        payouts = [payout for leg in told["legs"] for payout in by_tag[leg["id"]]]
        moved = "yes" if told.get("repeat") == "duplicate" else told["money_moved"]
        if moved == "yes" and not any(p.made <= ended for p in payouts):
            yield f"{told['id']} was said to have moved money, and had not"
        if moved == "no" and any(p.made < began and p.died > ended for p in payouts):
            yield f"{told['id']} was said to have moved no money, and had"


def _silences(evidence):
    """An agent whose last answer has been overtaken must have been called back."""
    paid = defaultdict(set)
    for row in evidence.rows:
        paid[row["request_id"]].add(row["state"] in _PAID)
    called_back = {summary["id"]: summary["money_moved"] for _, summary in evidence.callbacks}
    for call in evidence.calls:
        if call.kind != "ask" or not call.answer or call.answer["repeat"]:
            continue
        request_id, moved = call.answer["id"], call.answer["money_moved"]
        truth = "yes" if True in paid[request_id] else "no"
        is_excused = moved == "unknown" and _died_owing(
            evidence, call, evidence.unconfirmed_commits
        )
        if called_back.get(request_id, moved) != truth and not is_excused:
            yield f"{call.who} was last told {moved} of {request_id}, and the truth is {truth}"


def _died_owing(evidence, call, failures):
    """The known gap: the ledger failed this call, and a gateway died before making that good."""
    return any(
        _during(call, failure) and failure <= crash < call.ended + _LONGEST_STALL
        for failure in failures
        for crash in evidence.crashes
    )


def _disagreements(evidence):
    by_refund = {row["processor_refund_id"]: row for row in evidence.rows}
    for payout in evidence.payouts.values():
        row = by_refund.get(payout.id)
        if row is None:
            if payout.state in _PAID:
                yield f"{payout.id} moved money, and is not in the ledger"
            continue
        theirs = (payout.payment, payout.account, payout.amount, payout.state, payout.tag)
        tag = row["request_id"] and row["id"]
        ours = (row["payment_id"], row["account"], row["amount"], row["state"], tag)
        if ours != theirs:
            yield f"{payout.id} is {theirs} at the processor, and {ours} in the ledger"
    for row in evidence.rows:
        if row["state"] in _OPEN:
            yield f"{row['id']} is still {row['state']}"
        elif row["state"] in _PAID and row["processor_refund_id"] not in evidence.payouts:
            yield f"{row['id']} is {row['state']}, and the processor does not have it"


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
