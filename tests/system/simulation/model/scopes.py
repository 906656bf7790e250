"""A scoped key reaches its own customer for as long as it lives, and never reaches another."""

import json

from tests.system.simulation.model.history import ROUNDING


def trespasses(history):
    """Whether or not its caller heard of it, nothing was made of another's payment."""
    evidence = history.evidence
    for made in (*evidence.movements.values(), *evidence.returns.values()):
        call = made.origin
        purchases = [purchase for purchase, _ in call.ticket.legs] if call.ticket else []
        if call.customer and not all(map(call.customer.owns, purchases or [call.purchase])):
            yield f"{made.id} was made with {call.scoped_key}, on another's payment"


def disclosures(history):
    """No record of another's is shown, and none of their ids but those that the caller gave."""
    for call in _scoped(history):
        customer, shown = call.customer, call.answer or call.receipt or {}
        records = [shown.get("id"), *shown.get("ids", ())]
        records += (leg["id"] for leg in shown.get("legs", ()))
        for record in records:
            if (purchase := _purchase_behind(history, record)) and not customer.owns(purchase):
                yield f"{call.scoped_key} was shown {record}, in answer to {call.kind}"
        said = json.dumps([shown, call.refusal])
        for other in sorted(_ids_of_others(history, customer.person) - _named_in(call)):
            if other in said:
                yield f"{call.scoped_key} was told of {other}, in answer to {call.kind}"


def telling_refusals(history):
    """What is another's is refused in the very words of what does not exist."""
    for call in _scoped(history):
        excuses = (_is_all_theirs, _was_raced, _names_own_rebuilt_leg)
        if call.control and not any(excuse(history, call) for excuse in excuses):
            control, real_ids = call.control
            words = control.refusal
            for made_up, real in real_ids.items():
                words = words.replace(made_up, real)
            if (call.error, call.refusal) != (control.error, words):
                yield f"another's is {call.error} {call.refusal}; nobody's {control.error} {words}"


def _names_own_rebuilt_leg(history, call):
    """A restore brings a split back leg by leg, and each is then its own payer's."""
    evidence = history.evidence
    leg = evidence.movements.get(call.subject)
    is_rebuilt = leg and evidence.was_lost(leg.created, call.ended)
    return is_rebuilt and call.customer.owns(_purchase_behind(history, leg.id))


def _was_raced(history, call):
    """Its own customer used its idempotency key for something else, before the control ended."""
    control, _ = call.control
    return call.key and any(
        (other.who, other.customer, other.key) == (call.who, call.customer, call.key)
        for other in history.evidence.calls
        if other not in (call, control)
        and other.began <= control.ended
        and other.ended >= call.began
    )


def undead(history):
    for call in _scoped(history):
        was_let_in = call.answer or call.receipt or (call.refusal and not call.was_unavailable)
        if was_let_in and not call.was_unauthenticated and _is_dead(history.evidence, call):
            yield f"{call.scoped_key} was taken for {call.kind}, after its end"


def shut_out(history):
    evidence = history.evidence
    for call in _scoped(history):
        if call.was_unauthenticated and _is_alive(evidence, call):
            yield f"{call.scoped_key} was refused while it lived"
        is_missing = call.error and call.error[0] == "NotFound"
        is_theirs = _is_all_theirs(history, call) and _is_known_to_be(history, call)
        if is_missing and is_theirs and _is_all_there(history, call):
            yield f"{call.scoped_key} was told of its own customer's: {call.refusal}"


def _scoped(history):
    return (call for call in history.evidence.calls if call.scoped_key)


# Whose things are.


def _owned(evidence):
    return [*evidence.purchases.values(), *evidence.targets.values()]


def _purchase_behind(history, record):
    """Of a movement, a return or a store credit. `None` for any other id."""
    evidence = history.evidence
    if rma := evidence.returns.get(record):
        return rma.origin.purchase
    payout = evidence.payouts.get(record)
    movement = evidence.movements.get(payout.tag if payout else record)
    return movement and (evidence.purchases.get(movement.payment) or _first_leg(movement))


def _first_leg(movement):
    return movement.origin.ticket.legs[0][0]


def _ids_of_others(history, person):
    """A split of which any leg is theirs may be named, though it is not shown."""
    evidence = history.evidence
    others = [purchase for purchase in _owned(evidence) if purchase.email != person]
    ids = {one for purchase in others for one in (*purchase.ids, purchase.customer) if one}
    ids.update(rma.id for rma in evidence.returns.values() if rma.origin.purchase in others)
    for legs in history.legs.values():
        if all(_purchase_behind(history, leg.id) in others for leg in legs):
            ids.update(leg.id for leg in legs)
    return ids


def _purchases_in(call):
    return (
        [one for one, _ in call.ticket.legs]
        if call.ticket
        else [call.purchase] * bool(call.purchase)
    )


def _records_in(call):
    ties = (call.ticket.return_id, call.ticket.in_place_of) if call.ticket else ()
    return {call.subject, *ties} - {None}


def _named_in(call):
    ids = {one for purchase in _purchases_in(call) for one in (*purchase.ids, purchase.customer)}
    return ids | _records_in(call)


def _behind(history, call):
    """The purchases and the tickets that it names, however indirectly."""
    purchases, tickets = _purchases_in(call), [call.ticket]
    for record in _records_in(call):
        purchases.append(_purchase_behind(history, record))
        if movement := history.evidence.movements.get(record):
            tickets.append(movement.origin.ticket)
            purchases += (purchase for purchase, _ in movement.origin.ticket.legs)
    return purchases, tickets


def _is_known_to_be(history, call):
    """Only its processor's word makes a payment someone's, and a record keeps what it had then."""
    evidence = history.evidence
    made = {
        one.id: one.origin for one in (*evidence.movements.values(), *evidence.returns.values())
    }
    start = min(one.began for one in (call, *(made[r] for r in _records_in(call) if r in made)))
    return all(
        evidence.was_heard(evidence.vouched[one.id], start, call.ended)
        if one.id in evidence.vouched
        else one.id not in evidence.anonymous
        for one in _behind(history, call)[0]
        if one
    )


def _is_all_theirs(history, call):
    """Credit with no payment is an address's, and a split of several people's is nobody's."""
    purchases, tickets = _behind(history, call)
    if call.customer.id and any(ticket and ticket.is_goodwill for ticket in tickets):
        return False
    return all(one in _owned(history.evidence) and call.customer.owns(one) for one in purchases)


def _is_all_there(history, call):
    """A restore may have lost a record, and an agent sees only its own."""
    evidence = history.evidence
    made = {one.id: (one.origin.who, one.created) for one in evidence.movements.values()}
    made |= {one.id: (one.origin.who, one.opened) for one in evidence.returns.values()}
    return all(
        one in made and made[one][0] == call.who and not evidence.was_lost(made[one][1], call.ended)
        for one in _records_in(call)
    )


# How long a key lives.


def _ends(evidence, key):
    return [call for call in evidence.calls if (call.kind, call.subject) == ("end key", key.id)]


def _is_dead(evidence, call):
    """It has expired by the gateways' clock, or been ended, as every key is by a restore."""
    key, made = call.scoped_key, call.scoped_key.origin
    expiry = evidence.latest_reading(made.began - ROUNDING, made.ended) + key.lifetime
    return (
        evidence.earliest_reading(call.began - ROUNDING, call.ended) > expiry
        or any(end.receipt and end.ended < call.began for end in _ends(evidence, key))
        or any(made.ended < restored < call.began for _, restored in evidence.restores)
    )


def _is_alive(evidence, call):
    key, made = call.scoped_key, call.scoped_key.origin
    upsets = [at for at, _ in evidence.clock_errors] + [at for _, at in evidence.restores]
    upsets += (end.began for end in _ends(evidence, key))
    is_in_time = call.ended < made.began + key.lifetime - ROUNDING
    return is_in_time and not any(made.began <= upset <= call.ended for upset in upsets)
