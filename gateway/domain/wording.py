"""How a request stands, in words and as data: for agents and callbacks."""

from typing import Any

from gateway.domain import action_wording, order_wording
from gateway.domain.decisions import Verdict
from gateway.domain.kinds import KINDS, Kind
from gateway.domain.money import Money, decimals, total
from gateway.domain.payments import Dispute, Payer, Payment, PendingReason
from gateway.domain.records import Approval, ExternalRefund, Movement, RequestRecord
from gateway.domain.requests import NO_PROCESSOR, PaidLeg
from gateway.domain.states import PAID, State
from gateway.domain.time import iso

_TURNED_DOWN = (State.REJECTED, State.DENIED)
_GIVE_UP = "Do not retry it or split it; hand the case to a person."

# What a pending refund waits for.
_WAITS = {
    PendingReason.INSUFFICIENT_FUNDS: "the merchant's balance at the processor covers it",
    PendingReason.CHARGE_PENDING: "the payment itself has arrived",
    PendingReason.REQUIRES_ACTION: (
        "the customer gives their bank details, which the processor asks for by email"
    ),
}
_DISPUTES = {
    Dispute.CLOSED_INQUIRY: "inquiry closed",
    Dispute.WON: "dispute won",
    Dispute.INQUIRY: "inquiry open",
    Dispute.OPEN: "dispute open",
    Dispute.LOST: "dispute lost",
}

_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = (
    (10**12, "trillion"),
    (10**9, "billion"),
    (10**6, "million"),
    (1000, "thousand"),
    (100, "hundred"),
)

_CENTS = ("cent", "cents")
# Singular and plural, of the major unit and then the minor. Other currencies go by their code.
_NAMES = {
    "AUD": (("Australian dollar", "Australian dollars"), _CENTS),
    "CAD": (("Canadian dollar", "Canadian dollars"), _CENTS),
    "EUR": (("euro", "euros"), _CENTS),
    "GBP": (("pound sterling", "pounds sterling"), ("penny", "pence")),
    "JPY": (("Japanese yen", "Japanese yen"), None),
    "KRW": (("Korean won", "Korean won"), None),
    "NZD": (("New Zealand dollar", "New Zealand dollars"), _CENTS),
    "USD": (("US dollar", "US dollars"), _CENTS),
}


def explain(record: RequestRecord) -> str:
    """Say whether money moved and what to do next, plainly enough for a model to act on."""
    if record.request.action:
        return " ".join(filter(None, (action_wording.explain(record), explain_wait(record))))
    notes = [_explain_state(record)]
    if record.amount != record.asked and record.state in PAID:
        notes.append(f"An approver reduced it from {record.asked}; do not ask for the rest.")
    if record.state in _TURNED_DOWN and record.movement.failure:
        notes.append(record.movement.failure)
    if record.is_split and record.state not in (State.HELD, State.DENIED):
        notes += map(_explain_leg, record.movements)
    if record.state is not State.PENDING and (wait := explain_wait(record)):
        notes.append(wait)
    notes += (explain_earlier_leg(record, leg) for leg in record.request.paid_before)
    return " ".join(notes)


def explain_earlier_leg(record: RequestRecord, leg: PaidLeg) -> str:
    """Of a retried split. The processor may only have accepted it, and may have failed it since."""
    state = record.earlier_states.get(leg.movement_id)
    verb = "paid" if state is State.SUCCEEDED else "accepted"
    told = f"{leg.amount} on {leg.payment_id} was {verb} earlier ({leg.request_id})"
    if state and state not in PAID:
        return f"{told}, but that has since ended unpaid."
    return f"{told} and not sent again.{' It is still pending.' if state is State.PENDING else ''}"


def was_refunded_elsewhere(record: RequestRecord) -> bool:
    """It was held, and ended unpaid once its payments had been refunded in full some other way."""
    has_ended = record.approval and record.state in _TURNED_DOWN and not record.overridden_by
    return bool(has_ended) and not record.request.action and is_refunded_in_full(record)


def is_refunded_in_full(record: RequestRecord) -> bool:
    """Its payments, as they were last judged, by refunds that wait for nothing."""
    return all(
        payment.basis == "payment"
        and 0 < payment.captured.minor <= payment.refunded.minor
        and not any(refund.pending_reason for refund in payment.refunds)
        for payment in record.evaluation.payments
    )


def explain_duplicate(paid: RequestRecord) -> str:
    noun, which = paid.request.kind.noun, f"{_paid_as(paid)} ({paid.id})"
    if wait := explain_wait(paid):
        result = f"accepted{which}. {wait}"
    elif paid.has_pending_leg:
        result = f"accepted{which}, and the processor is still completing it."
    elif KINDS[paid.request.kind].rule_scope == "refund":
        result = f"paid{which}, so the customer has been refunded."
    else:
        result = f"paid{which}, so the customer has that credit."
    return (
        f"This call moved no money: the same {noun} of {paid.amount} was already {result} "
        "To refund the same amount a second time on purpose, ask with different metadata that says "
        "why; that is held for a person, unless a rule denies it."
    )


def explain_wait(record: RequestRecord) -> str | None:
    """Why a refund that the processor has accepted is not on its way yet."""
    sentences = []
    for leg in record.movements:
        if leg.pending_reason:
            what = f"{leg.amount} of it" if record.is_split else "It"
            sentences.append(f"{what} cannot be paid until {_WAITS[leg.pending_reason]}.")
    return " ".join(sentences) or None


def describe_dispute(payment: Payment) -> str:
    """Of a payment that is disputed."""
    return ", ".join(_DISPUTES[dispute] for dispute in payment.disputes) or "disputed"


def describe_nameless(payer: Payer) -> str:
    """In place of a name, an address or an id. To know nothing of someone makes them no guest."""
    if payer.hashed:
        return "Name not kept"
    return "Guest" if payer.name or payer.email or payer.card_fingerprint else "Not on record"


def side_effects(record: RequestRecord) -> list[str]:
    """What it does beside paying, which an approver must know."""
    request = record.request
    if request.action:
        return list(record.quote.effects) if record.quote else []
    # The facts are those of a split's first leg.
    at_stripe = record.evaluation.decision.facts.get("processor.kind") == "stripe" or any(
        leg.payment_id.startswith(("ch_", "py_")) for leg in record.movements[1:]
    )
    is_refund = KINDS[request.kind].rule_scope == "refund"
    effects = {
        "Takes the transfer back from the connected account.": request.reverse_transfer,
        "Gives back your application fee.": request.refund_application_fee,
        "Stripe blocks the card and the email address of a payment that is refunded as fraud.": (
            request.reason == "fraudulent" and at_stripe and is_refund
        ),
    }
    return [effect for effect, applies in effects.items() if applies]


def summarise(record: RequestRecord) -> dict[str, Any]:
    """The request as callbacks and `--json` listings give it."""
    request, first = record.request, _summarise_leg(record.movement)
    of_one_leg = ("processor", "account", "payment", "processor_refund_id")
    return {
        "id": record.id,
        "kind": request.kind,
        "state": record.state,
        "money_moved": record.money_moved,
        "message": explain(record),
        "pending_reason": record.pending_reason,
        "agent": request.agent_id,
        **{field: None if len(record.movements) > 1 else first[field] for field in of_one_leg},
        "amount": record.amount.minor,
        "asked_amount": record.asked.minor,
        "currency": record.amount.currency,
        "amount_text": str(record.amount),
        "reason": request.reason,
        "metadata": request.metadata,
        "rules": record.evaluation.decision.enforced_ids,
        "created_at": iso(record.movement.created_at),
        "approval": record.approval and _summarise_approval(record.approval),
        "awaited_return": record.awaited_return,
        "overrides": request.override and request.override.request_id,
        "overridden_by": record.overridden_by,
        "legs": [_summarise_leg(movement) for movement in record.movements],
        **order_wording.summarise_claim(record),
        **action_wording.summarise(record),
    }


def summarise_external(refund: ExternalRefund) -> dict[str, Any]:
    return {
        "id": refund.id,
        "kind": refund.kind,
        "state": refund.state,
        "money_moved": refund.state.money_moved,
        "message": f"The {refund.kind.noun} of {refund.amount} was made outside the gateway.",
        "bypassed": True,
        "agent": None,
        "processor": refund.processor_id,
        "account": refund.account,
        "payment": refund.payment_id or None,
        "processor_refund_id": refund.processor_refund_id,
        "amount": refund.amount.minor,
        "currency": refund.amount.currency,
        "amount_text": str(refund.amount),
        "created_at": iso(refund.created_at),
    }


def _explain_state(record: RequestRecord) -> str:
    approval = record.approval
    subject = f"The {record.request.kind.noun}{_of(record, record.amount)} ({record.id})"
    nothing = (
        "This request moved no money." if record.request.paid_before else "No money has moved."
    )
    note = f' Their note: "{approval.note}"' if approval and approval.note else ""
    if was_refunded_elsewhere(record):
        return (
            f"This request moved no money, and none is owed. {subject} was closed because its "
            "payment has been refunded in full another way, so the customer already has the "
            f"money. Do not ask again.{note}"
        )
    match record.state:
        case State.HELD:
            return (
                f"{nothing} {subject} is waiting for {_awaited(record)} Tell the customer that it "
                "is being reviewed, not that it is done. Do not split it or ask for another amount."
            )
        case State.SENDING | State.UNKNOWN:
            return (
                f"Money may have moved. {subject} was sent, but the processor has not confirmed "
                "it, and the gateway is finding out. Repeating the same call is safe and gives the "
                "outcome once it is known. Do not refund the customer another way."
            )
        case State.SUCCEEDED if record.request.kind is Kind.STORE_CREDIT:
            return f"Value was given, as credit and not as cash. {subject} was issued."
        case State.SUCCEEDED:
            return f"Money moved. {subject} was paid{_paid_as(record)}."
        case State.PENDING if wait := explain_wait(record):
            return (
                f"Money is committed, but the customer is still waiting. {subject} was "
                f"accepted{_paid_as(record)}. {wait} Do not ask again, or refund it another way."
            )
        case State.PENDING:
            return (
                f"Money is on its way. {subject} was accepted{_paid_as(record)}, "
                "and the processor is still completing it. Do not ask again."
            )
        case State.PARTIALLY_PAID:
            legs = (leg.amount for leg in record.movements if leg.state in PAID)
            is_pending = record.has_pending_leg
            moved, paid = ("is committed", "accepted") if is_pending else ("moved", "paid")
            return (
                f"Some money {moved}: {total(legs, record.amount.currency)}. {subject} was {paid} "
                "only in part. If the rest is still owed, ask for the legs that failed."
            )
        case State.DENIED if record.overridden_by:
            return (
                f"This request moved no money. {subject} was denied, and an approver has since "
                f"overridden that as {record.overridden_by}. Look that one up to learn whether the "
                "customer was paid, and do not ask again."
            )
        case State.DENIED:
            remedy = _remedy(record)
            advice = remedy.advice if remedy else _GIVE_UP
            return f"{nothing} {subject} was denied. {_reasons(record, Verdict.DENY)} {advice}"
        case State.REJECTED:
            return f"{nothing} {subject} was rejected by a person; do not ask again.{note}"
        case State.EXPIRED:
            return (
                f"{nothing} {subject} expired before anyone approved it. "
                "If it is still owed, ask again with a new idempotency key."
            )
        case State.CANCELLED:
            why = record.movement.failure or "If it is still owed, ask again."
            return f"{nothing} {subject} was cancelled. {why}"
        case State.FAILED:
            cause = "." if record.is_split else f": {record.movement.failure}"
            return f"{nothing} {subject} failed{cause} If it is still owed, ask again."


def _of(record: RequestRecord, amount: Money) -> str:
    return "" if order_wording.has_nominal_amount(record) else f" of {amount}"


def _explain_leg(leg: Movement) -> str:
    failure = f" {leg.failure}" if leg.failure and leg.state is State.FAILED else ""
    return f"{leg.amount} on {leg.payment_id}: {leg.state}.{failure}"


def _awaited(record: RequestRecord) -> str:
    inspection = f"the return {record.awaited_return} to pass inspection"
    if not record.awaits_approval:
        return f"{inspection}." if record.awaited_return else "a last check before it is sent."
    also = f", and for {inspection}" if record.awaited_return else ""
    return f"a person to approve it{also}. {_reasons(record, Verdict.STEP_UP)}"


def _paid_as(record: RequestRecord) -> str:
    ids = [leg.processor_refund_id for leg in record.movements if leg.processor_refund_id]
    return f" as {', '.join(ids)}" if ids else ""


def _reasons(record: RequestRecord, action: Verdict) -> str:
    return " ".join(order_wording.reasons(record.evaluation, action)) or "It was held for review."


def _remedy(record: RequestRecord) -> order_wording.Remedy | None:
    return order_wording.remedy(record.evaluation.decision, record.evaluation.standing)


def _summarise_leg(leg: Movement) -> dict[str, Any]:
    has_payment = leg.processor_id != NO_PROCESSOR
    return {
        "id": leg.id,
        "state": leg.state,
        "processor": leg.processor_id if has_payment else None,
        "account": leg.account,
        "payment": leg.payment_id if has_payment else None,
        "amount": leg.amount.minor,
        "processor_refund_id": leg.made,
        "failure": leg.failure,
    }


def _summarise_approval(approval: Approval) -> dict[str, Any]:
    return {
        "id": approval.id,
        "status": approval.status,
        "expires_at": iso(approval.expires_at),
        "digest": approval.digest,
        "asked": list(approval.asked),
        "approved_by": approval.approved_by,
        "decided_by": approval.decided_by,
        "decided_at": approval.decided_at and iso(approval.decided_at),
        "note": approval.note,
    }


def amount_in_words(amount: Money) -> str:
    """Such as `twenty US dollars and fifty cents`, or `twenty point five zero CHF`.

    Spelt out, 5000 yen cannot be read as 50.00, nor 5000 cents as 5,000 dollars.
    """
    places = decimals(amount.currency)
    whole, fraction = divmod(amount.minor, 10**places)
    major, minor = _NAMES.get(amount.currency, ((amount.currency, amount.currency), None))
    if not fraction:
        return _counted(whole, major)
    if minor:
        return f"{_counted(whole, major)} and {_counted(fraction, minor)}"
    digits = " ".join(_UNITS[int(digit)] for digit in f"{fraction:0{places}}")
    return f"{_number(whole)} point {digits} {major[1]}"


def _counted(count: int, names: tuple[str, str]) -> str:
    return f"{_number(count)} {names[count != 1]}"


def _number(number: int) -> str:
    for size, name in _SCALES:
        if number >= size:
            count, rest = divmod(number, size)
            return f"{_number(count)} {name}" + (f" {_number(rest)}" if rest else "")
    if number < len(_UNITS):
        return _UNITS[number]
    tens, units = divmod(number, 10)
    return _TENS[tens - 2] + (f"-{_UNITS[units]}" if units else "")
