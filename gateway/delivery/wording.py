"""What a notice of a hold, or of its outcome, says. How a hold stands is the pipeline's to say."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway.delivery.channels import Button, Labelled, Notice, quote
from gateway.domain import action_wording, order_wording
from gateway.domain.action_outcomes import outcome
from gateway.domain.decisions import Verdict
from gateway.domain.events import EventType
from gateway.domain.forecasts import Outlook
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.payments import Payment, PaymentStatus
from gateway.domain.records import ApprovalStatus, RequestRecord
from gateway.domain.redaction import ERASED
from gateway.domain.states import State
from gateway.domain.tickets import ticket_link, ticket_of
from gateway.domain.wording import (
    describe_dispute,
    describe_nameless,
    explain_wait,
    side_effects,
    was_refunded_elsewhere,
)
from gateway.ledger.journal import Entry
from gateway.pipeline import MAX_NOTE_LENGTH, Context
from gateway.services.buttons import value_to_approve, value_to_reject
from gateway.services.review import check_holder, words_to_customer
from gateway.support.signing import Signer
from gateway.support.text import listed

_MAX_AGENT_WORDS = 6
_MAX_CHANGES = 10
_MAX_LEGS = 5
_MAX_LINES = 4
_LONGEST_LINE = 60
_LONGEST_REASON = 500
_LONGEST_PARAGRAPH = 1000
_NO_MONEY = "No money has moved."
_ENDINGS = {
    State.SUCCEEDED: "It has been paid.",
    State.PENDING: "The processor has accepted it, and is completing it.",
    State.PARTIALLY_PAID: "Only part of it could be paid.",
    State.FAILED: "It then failed at the processor, so no money has moved.",
    State.CANCELLED: "It was then cancelled, so no money has moved.",
    State.DENIED: "A rule then denied it, on fresh facts, so no money has moved.",
    State.SENDING: "It has been sent, and the processor has yet to confirm it.",
    State.UNKNOWN: "It has been sent, and the processor has yet to confirm it.",
    State.HELD: "It will be sent once its return has passed inspection.",
}
_CAVEATS = {
    State.PARTIALLY_PAID: ", but paid only in part",
    **dict.fromkeys((State.FAILED, State.DENIED, State.CANCELLED), ", but not paid"),
}


def for_channel(context: Context, outlook: Outlook) -> Notice:
    """Anyone may be reading, so it has nothing that decides, and nothing about the customer."""
    record, action = outlook.record, outlook.record.request.action
    assert record.approval is not None
    expires_at = record.approval.expires_at.astimezone(context.config.settings.server.timezone)
    # Their own words can name what was bought.
    withheld = {
        "It has changed since it was held.": outlook.changes,
        f"It cannot be {'done' if action else 'paid'} as it stands.": outlook.obstacles,
    }
    hints = (hint for hint, details in withheld.items() if details)
    return Notice(
        subject=_subject(context, record),
        title=_question(record, outlook.on_offer),
        paragraphs=[" ".join((*_situation(outlook), *hints, outlook.tally.message))],
        facts=[
            *_value(record),
            *_reasons(record, for_all_to_see=True),
            ("Asked", ", ".join(record.approval.asked) or "Nobody"),
        ],
        action="Open in the console",
        link=_console_link(context, record.id),
        footer=f"Expires {expires_at.day} {expires_at:%b %Y, %H:%M %Z}. {record.id}",
    )


def for_approver(
    context: Context, outlook: Outlook, approver: str, link: str, remark: str | None = None
) -> Notice:
    """`remark` answers their last press of a button."""
    record, settings = outlook.record, context.config.settings
    action, effects = record.request.action, side_effects(record)
    notice = for_channel(context, outlook)
    prospects, situation = " ".join(_prospects(outlook, approver)), [*_situation(outlook, approver)]
    if outlook.tally.message not in prospects:
        situation.append(outlook.tally.message)
    reasons = list(_reasons(record, for_all_to_see=False))
    obstacles = [("What stops it", quote(one, _LONGEST_REASON)) for one in outlook.obstacles]
    warning = (
        f"You will need to be signed in as {approver} to decide there."
        if settings.approvals.require_sign_in
        else f"Whoever has this link can decide as {approver}, so do not pass it on."
    )
    return replace(
        notice,
        remark=quote(remark, _LONGEST_PARAGRAPH) if remark and remark != ERASED else None,
        paragraphs=[" ".join(situation), prospects],
        facts=[
            *_changes(outlook),
            *_value(record),
            *(("What it does", quote(one, _LONGEST_REASON)) for one in effects if action),
            *reasons,
            *(one for one in obstacles if one not in reasons and one[1] not in prospects),
            *_customer(context, record),
            *_target(record),
            *_payments(record),
            *_order(record),
            *(("Also", effect) for effect in effects if not action),
        ],
        agent_words=_agent_words(record),
        action="Review and decide",
        link=link,
        ticket_link=ticket_link(settings.server.ticket_url, ticket_of(record)),
        footer=f"{warning} {notice.footer}",
    )


def buttons(signer: Signer, outlook: Outlook, approver: str) -> Iterator[Button]:
    record, offer, action = outlook.record, outlook.offer, outlook.record.request.action

    def this(amount: Money) -> str:
        return f"the request to {action.phrase}" if action else f"this {_noun(record)} of {amount}"

    value = f" {action_wording.figure(record)}." if action else ""
    # The button accepts every change, so they must all have been shown.
    if offer and len(offer.changes) <= _MAX_CHANGES and not _has_approved(outlook, approver):
        yield Button(
            label=offer.label,
            question=f"Approve {this(offer.amount)}?{value}",
            value=value_to_approve(signer, offer),
        )
    yield Button(
        label="Reject",
        question=f"Reject {this(outlook.on_offer)}? That ends it for everyone.",
        value=value_to_reject(signer, outlook, approver),
        is_refusal=True,
    )


def on_occasion(notice: Notice, record: RequestRecord, occasion: str) -> Notice:
    assert record.approval is not None
    if occasion == EventType.APPROVAL_REMINDER:
        subject, title = (f"Reminder: {text}" for text in (notice.subject, notice.title))
        return replace(notice, subject=subject, title=title)
    if occasion == EventType.APPROVAL_ESCALATED:
        news = f"This has been escalated to {', '.join(record.approval.escalated_to)}."
        return replace(notice, paragraphs=[news, *notice.paragraphs])
    return notice


def as_correction(notice: Notice, record: RequestRecord) -> Notice:
    # A phone may show the subject alone.
    news = {"yes": "Paid", "no": "Not paid", "unknown": "Sent"}[record.state.money_moved]
    if record.request.action:
        news = outcome(record).headline
    elif record.state in (State.PENDING, State.PARTIALLY_PAID):
        news = "Accepted" if record.has_pending_leg else "Paid"
        news += " in part" if record.state is State.PARTIALLY_PAID else ""
    subject = f"{news}: {notice.subject.removeprefix('Re: ')}"
    return replace(notice, subject=subject, remark="This has changed since you were last told.")


def of_decision(
    context: Context, record: RequestRecord, history: Sequence[Entry], *, is_public: bool
) -> Notice:
    """`history` is the request's part of the journal."""
    assert record.approval is not None
    action = record.request.action
    headline, verdict, ending = _outcome(record)
    if action:
        headline, ending = outcome(record)
    overrides = [one for one in history if one.kind == "overridden" and "by" in one.detail]
    link = _console_link(context, record.id)
    if overrides and record.state is State.DENIED:
        who, successor = overrides[-1].actor.partition(":")[2], overrides[-1].detail["by"]
        headline, link = "Replaced", _console_link(context, successor)
        verdict = f"A rule now denies it, and {who} has asked to override that."
        ending = f"This request moved no money. {successor} takes its place, and may be paid."
        if action:
            ending = f"This request changed nothing. {successor} takes its place."
    elif was_refunded_elsewhere(record):
        headline = "Already refunded"
        ending = (
            "This request moved no money, and none is owed: its payment has been refunded in "
            "full another way."
        )
    what = f"the request to {action.phrase}" if action else f"{_noun(record)} of {record.amount}"
    note = None if is_public else record.approval.note
    notes = [("Note", quote(note, MAX_NOTE_LENGTH))] if note else []
    template = None if is_public else context.config.settings.server.ticket_url
    return Notice(
        subject=f"Re: {_subject(context, record)}",
        title=f"{headline}: {what}",
        paragraphs=[f"{verdict} {ending}"],
        facts=[("Asked by", record.request.agent_id), *notes],
        action="Open in the console",
        link=link,
        ticket_link=ticket_link(template, ticket_of(record)),
        footer=record.id,
    )


def _outcome(record: RequestRecord) -> tuple[str, str, str]:
    """A headline, which is all that a phone may show; who decided; and whether money moved."""
    assert record.approval is not None
    approval, state = record.approval, record.state
    headline = approval.status.capitalize()
    if approval.status is not ApprovalStatus.APPROVED:
        verdict = {
            ApprovalStatus.REJECTED: f"{approval.decided_by or 'A person'} rejected it.",
            ApprovalStatus.EXPIRED: "Nobody decided in time.",
        }.get(approval.status, "There is nothing left to decide.")
        if state.money_moved == "no":
            return headline, verdict, _NO_MONEY
        return f"{headline}, but paid", verdict, "The processor shows that it was paid."

    # The last yes is no vote if a rule then denied the request.
    voters = list(dict.fromkeys([*approval.approved_by, str(approval.decided_by)]))
    is_reduced = record.amount != record.asked
    verdict = f"{listed(voters, 'and')} approved it"
    verdict += f", for {record.amount} of the {record.asked} asked." if is_reduced else "."
    headline += _CAVEATS.get(state, "")
    was_issued = record.request.kind is not Kind.REFUND and state is State.SUCCEEDED
    ending = "It has been issued." if was_issued else _ENDINGS.get(state, _NO_MONEY)
    if state is State.PENDING and record.pending_reason:
        headline, ending = f"{headline}, but waiting", "The processor has accepted it."
    elif state is State.PARTIALLY_PAID and record.has_pending_leg:
        headline, ending = "Approved, but accepted only in part", "Only part of it was accepted."
    if wait := explain_wait(record):
        ending += f" {wait}"
    return headline, verdict, ending


def _subject(context: Context, record: RequestRecord) -> str:
    # It never changes and no two are alike, because some mail clients thread by subject.
    processor = context.processors.get(record.movement.processor_id)
    mode = "[Test] " if processor and not processor.is_live else ""
    return f"{mode}{_question(record, record.asked)} #{record.id[-8:]}"


def _question(record: RequestRecord, amount: Money) -> str:
    """An action's leaves out its value, which can change while it waits."""
    action = record.request.action
    return f"Approve: {action.phrase}?" if action else f"Approve a {_noun(record)} of {amount}?"


def _noun(record: RequestRecord) -> str:
    return "split refund" if record.is_split else record.request.kind.noun


def _console_link(context: Context, request_id: str) -> str:
    return f"{context.config.settings.server.url}/console/refunds/{request_id}"


def _situation(outlook: Outlook, reader: str | None = None) -> Iterator[str]:
    record, tally = outlook.record, outlook.tally
    request, lapsed = record.request, [vote.approver for vote in tally.lapsed]
    if reader in lapsed:
        yield "Your approval has lapsed, and no longer counts."
    yield f"{request.agent_id} asked for it, and it is held until a person decides."
    if request.override:
        yield f"A rule denied it as {request.override.request_id}. An approver wants to override."
    if tally.given:
        yield f"Approved so far by {listed([vote.approver for vote in tally.given], 'and')}."
    yield from (f"The approval by {name} has lapsed." for name in lapsed if name != reader)
    if record.awaited_return:
        yield f"Once approved, it waits for the return {record.awaited_return} to pass inspection."


def _prospects(outlook: Outlook, approver: str) -> Iterator[str]:
    """What this approver's yes would do."""
    if _has_approved(outlook, approver):
        yield f"Your approval is recorded. {outlook.tally.message}"
        return
    if outlook.failed_before and outlook.possible:
        yield quote(outlook.failed_before, _LONGEST_PARAGRAPH)
        yield "You can reject it, or try again from its page."
        return
    forecasts = [one.message for one in (outlook.forecast, outlook.instead) if one]
    # A reason may name an item in the agent's own words.
    yield from (quote(message, _LONGEST_PARAGRAPH) for message in forecasts)
    if not outlook.offer:
        yield f"You can still {'approve less, or ' if outlook.can_reduce else ''}reject it."


def waits_for_others(outlook: Outlook, approver: str | None) -> bool:
    """Their yes is given. An escalation or a change of config can leave nobody to wait for."""
    is_given = any(vote.approver == approver for vote in outlook.tally.given)
    return is_given and bool(outlook.tally.missing)


def _has_approved(outlook: Outlook, approver: str) -> bool:
    """And has nothing more to do."""
    return waits_for_others(outlook, approver) and not outlook.obstacles


def _changes(outlook: Outlook) -> Iterator[tuple[str, str]]:
    """Those that an Approve button would accept come first."""
    accepted = outlook.offer.changes if outlook.offer else ()
    changes = list(dict.fromkeys((*accepted, *outlook.changes)))
    yield from (("Changed", quote(one, _LONGEST_REASON)) for one in changes[:_MAX_CHANGES])
    if (more := len(changes) - _MAX_CHANGES) > 0:
        yield "Changed", f"and {more} more"


def _reasons(record: RequestRecord, *, for_all_to_see: bool) -> Iterator[tuple[str, str]]:
    names_lines = order_wording.claim_denial(record.evaluation.decision)
    for verdict, label in ((Verdict.STEP_UP, "Why it is held"), (Verdict.DENY, "What stops it")):
        for reason in order_wording.reasons(record.evaluation, verdict):
            if for_all_to_see and names_lines and reason == names_lines.explanation:
                yield label, "The order does not have what it claims."
            else:
                # It may name an item in the agent's own words.
                yield label, quote(reason, _LONGEST_REASON)


def _value(record: RequestRecord) -> Iterator[tuple[str, str]]:
    if record.request.action:
        fallen = action_wording.fallen_value(record)
        since = f". It came to {fallen} when last priced." if fallen else ""
        yield "Value", f"{action_wording.figure(record)}{since}"


def _target(record: RequestRecord) -> Iterator[tuple[str, str]]:
    if priced := record.quote:
        label, target = priced.label, priced.action.target
        yield "Acts on", quote(f"{label} ({target})" if label else target)


def _customer(context: Context, record: RequestRecord) -> Iterator[tuple[str, str]]:
    credit, payments = record.request.credit, record.evaluation.payments[:_MAX_LEGS]
    for who in dict.fromkeys(_who_paid(payment) for payment in payments):
        if not credit or who != credit.customer_id:
            yield "Customer", quote(who)
    if credit:
        check = check_holder(context, record)
        yield "Credit goes to", quote(credit.customer_id) + (f". {check}" if check else "")
    if scope := record.request.scope:
        reference = f", for {quote(scope.reference)}" if scope.reference else ""
        yield "Key", f"Scoped to this customer{reference}"


def _who_paid(payment: Payment) -> str:
    payer = payment.payer
    if named := ", ".join(filter(None, (payer.name, payer.email))) or payer.customer_id:
        return named
    order = f" (order {payment.order_number})" if payment.order_number else ""
    return f"{describe_nameless(payer)}{order}"


def _payments(record: RequestRecord) -> Iterator[tuple[str, str]]:
    legs = zip(record.movements, record.evaluation.payments, strict=True)
    is_mixed = len({leg.processor_id for leg in record.movements}) > 1
    for leg, payment in list(legs)[:_MAX_LEGS]:
        if leg.action and (leg.action.target == payment.id or not payment.captured.minor):
            continue
        if payment.basis == "invoice":
            yield "Invoice", quote(payment.id)
        elif payment.basis == "payment":
            share = f"{leg.amount} of " if record.is_split else ""
            refunded = f", {payment.refunded} refunded before" if payment.refunded.minor else ""
            disputed = f", {describe_dispute(payment)}" if payment.disputed else ""
            status = "not yet received" if payment.status is PaymentStatus.PENDING else "paid"
            which = f"{payment.id} at {leg.processor_id}" if is_mixed else payment.id
            yield "Payment", f"{share}{payment.captured} {status}{refunded}{disputed} ({which})"
    if (more := len(record.movements) - _MAX_LEGS) > 0:
        yield "Payment", f"and {more} more"
    for paid in record.request.paid_before[:_MAX_LEGS]:
        yield "Sent earlier", f"{paid.amount} on {paid.payment_id}, not sent again"


def _order(record: RequestRecord) -> Iterator[tuple[str, str]]:
    standing = order_wording.standing_of(record)
    if standing is None or not record.evaluation.payment.exists:
        return
    if problem := standing.problem:
        is_said = any(problem in text for _, text in _reasons(record, for_all_to_see=False))
        yield "Order", "Not known" if is_said else problem
        return
    if standing.order is None:
        yield "Order", "None is known for this payment."
        return
    yield "Order", ", ".join(filter(None, (quote(standing.order.id), standing.order.status)))
    if standing.objection or record.request.action:
        return
    lines = order_wording.name_lines(standing.claimed, _MAX_LINES)
    named = "; ".join(quote(line, _LONGEST_LINE) for line in lines)
    yield "Claimed", f"{named}, worth {standing.money(standing.value)}" if lines else "No line"
    if lines and standing.unexplained:
        yield "Beyond its claim", str(standing.money(standing.unexplained))


def _agent_words(record: RequestRecord) -> Labelled:
    request = record.request
    words = [("reason", request.reason.replace("_", " "))] if request.reason else []
    words += request.metadata.items()
    words += request.processor_params + request.remarks if request.action else ()
    shown = [(quote(key, 40), quote(text)) for key, text in words[:_MAX_AGENT_WORDS]]
    hidden = len(words) - len(shown)
    for name, text in words_to_customer(record).items():
        shown.append((f"{name}, which the customer is shown", quote(text, _LONGEST_REASON)))
    return [*shown, ("…", f"and {hidden} more")] if hidden else shown
