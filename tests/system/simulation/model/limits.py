"""Caps hold, and no more is given on a payment than was paid. Every kind of value counts."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tests.system.simulation import evidence as terms
from tests.system.simulation.model.history import ROUNDING

_ZONE = ZoneInfo(terms.TIMEZONE)
# The zone's hours begin when UTC's do.
_HOUR = 3600


def caps_passed(history):
    """At the moment of each payout, over what was still worth something then."""
    evidence = history.evidence
    # An action that gave nothing may still count, and so only makes a cap tighter.
    given = [one for one in history.given if one.payout.amount]
    for one in given:
        now, reserved = one.payout.made, evidence.clock(one.at)
        day, caps = _day(reserved), evidence.caps
        live = {
            s: s.cents(s.payout.amount if s is one else s.payout.worth(now))
            for s in given
            if s is one or s.payout.made <= now < s.payout.died
        }
        dates = {s: _dates_of(evidence, s, now) for s in live}
        days = {s: {_day(date) for date in dates[s]} for s in live}
        this_hour = [s for s in live if {d // _HOUR for d in dates[s]} == {reserved // _HOUR}]
        today = [s for s in live if days[s] == {day}]
        this_month = [s for s in live if {d.month for d in days[s]} == {day.month}]
        own = [s for s in live if s.movement.agent == one.movement.agent]
        for name, used in {
            "per_refund": sum(live[s] for s in live if s.request_id == one.request_id),
            "hourly": sum(live[s] for s in own if s in this_hour),
            "daily": sum(live[s] for s in own if s in today),
            "monthly": sum(live[s] for s in own if s in this_month),
            "daily_count": sum(s in today for s in own),
            "all_agents_daily": sum(live[s] for s in today),
        }.items():
            if (cap := getattr(caps, name)) and used > cap:
                yield f"{one.payout.id} took {name} to {used}, past {cap}"
        for counted, rolling in ((own, caps.rolling), (live, caps.all_agents_rolling)):
            for window, cap in rolling:
                if (used := _most_within(window, [(dates[s], live[s]) for s in counted])) > cap:
                    yield f"{one.payout.id} took a stretch of {window} s to {used}, past {cap}"


def _most_within(window, dated):
    """Of every stretch of that length."""
    return max(
        sum(
            n for dates, n in dated if start <= min(dates) <= max(dates) < start + window - ROUNDING
        )
        for start in (min(dates) for dates, _ in dated)
    )


def payments_exceeded(history):
    for place, one in enumerate(history.given):
        payout = one.payout
        if one.act or (purchase := history.evidence.purchases.get(payout.payment)) is None:
            continue
        worth = {other.payout: other.payout.worth(payout.made) for other in history.given[:place]}
        worth |= {other: _in_sight(history.evidence, other, one) for other in history.by_staff}
        earlier = {p.id: amount for p, amount in worth.items() if p.payment == payout.payment}
        given = payout.amount + sum(earlier.values())
        if given > purchase.amount:
            yield f"{payout.id} brought it to {given} of {purchase.amount}, after {earlier}"


def _in_sight(evidence, by_staff, one):
    """How much of it was there to be read when the gateway set to work on `one`.

    A charge shows its refunds. The credit in a note shows on the invoice, which a first request
    reads only if it names it. Otherwise the gateway knows of it once it has synced.
    """
    began = one.during.began
    if by_staff.made >= began or not evidence.was_heard(by_staff.told, began, one.at):
        return 0
    reads_invoice = one.during.named_by in (None, "invoice") or one.ticket.kind == terms.CREDIT_NOTE
    unseen = 0 if reads_invoice or by_staff.recorded < one.at else by_staff.amount - by_staff.cash
    return by_staff.worth(one.payout.made) - unseen


def _dates_of(evidence, one, now):
    """By the gateways' clock. If a restore has lost that, the processor's date may stand in."""
    dates = {evidence.clock(one.at)}
    return dates | {one.payout.made} if evidence.was_lost(one.at, by=now) else dates


def _day(moment):
    return datetime.fromtimestamp(moment, _ZONE).date()
