"""What the ledger has around a request: its customer's past, and what came after it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from gateway.domain import order_wording, wording
from gateway.domain.decisions import POSSIBLE_DUPLICATE, Verdict
from gateway.domain.errors import Unavailable
from gateway.domain.forecasts import Outlook
from gateway.domain.history import History, MovementSummary, merge_history
from gateway.domain.records import RequestRecord
from gateway.domain.states import RESERVED, State
from gateway.ledger import Ledger, controls, movements, records
from gateway.ledger.controls import Note
from gateway.ledger.histories import Lookup
from gateway.pipeline import Context
from gateway.registry import PROCESSORS

_MAX_REJECTIONS = 3
# Of a customer's earlier refunds, on a page.
_MOST_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Background:
    # One for each leg.
    histories: list[History]
    has_equal_refund: bool
    # The payment's latest, because an agent can reword a rejected request and ask again.
    rejections: list[RequestRecord]
    # From those who approved, escalated or overrode it before.
    notes: list[Note]


async def read_background(context: Context, record: RequestRecord) -> Background:
    read, own = context.ledger.report, [leg.id for leg in record.movements]
    histories, related = [], []
    for leg, payment in zip(record.movements, record.evaluation.payments, strict=True):
        lookup = Lookup(payment, leg.payer_key, leg.email_key, context.clock())
        if await read(lookup.is_busy()):
            latest = await read(lookup.latest(_MOST_SHOWN + len(own)))
            found = await read(lookup.beside_totals([*own, *latest]))
            subtotals = await read(lookup.subtotals(found))
        else:
            found, subtotals = await read(lookup.in_full()), []
        histories.append(merge_history(payment, found.movements, subtotals, leave_out=own))
        related += found.movements
    related.sort(key=lambda other: other.at, reverse=True)
    rejected = dict.fromkeys(
        other.request_id for other in related if other.state is State.REJECTED and other.request_id
    )
    latest = list(rejected)[:_MAX_REJECTIONS]
    return Background(
        histories,
        any(
            history.equal_to(leg.amount, leg.claim_digest)
            for history, leg in zip(histories, record.movements, strict=True)
            if not leg.gives or leg.gives.is_given_back
        ),
        [await context.ledger.report(records.get(other)) for other in latest],
        await context.ledger.report(controls.notes_on(record.id)),
    )


async def with_earlier_states(ledger: Ledger, record: RequestRecord) -> RequestRecord:
    """For a retried split. It never raises, as a read that failed must not hide an outcome."""
    if ids := [leg.movement_id for leg in record.request.paid_before]:
        with suppress(Unavailable):
            query = movements.summaries(f"id IN ({', '.join('?' * len(ids))})", ids)
            found = await ledger.read(query)
            return replace(record, earlier_states={leg.id: leg.state for leg in found})
    return record


async def given_since(context: Context, unpaid: RequestRecord) -> list[MovementSummary]:
    """What was sent on its payments after it was asked for, by anyone and for whatever reason."""
    given: list[MovementSummary] = []
    for leg, payment in zip(unpaid.movements, unpaid.evaluation.payments, strict=True):
        given += (
            other
            for other in await context.ledger.report(movements.on_payment(payment))
            if other.request_id != unpaid.id
            if other.state in RESERVED and other.at > leg.created_at
            if not other.gives or other.gives.is_given_back
        )
    return sorted(given, key=lambda other: other.at)


def words_to_customer(record: RequestRecord) -> dict[str, str]:
    """The agent's own text that the processor passes on, by the name of its parameter."""
    kind = PROCESSORS.get(str(record.evaluation.decision.facts.get("processor.kind")))
    given, shown = dict(record.request.processor_params), kind.shown_to_customer if kind else ()
    return {name: given[name] for name in shown if name in given}


def check_holder(context: Context, record: RequestRecord) -> str | None:
    """Whether credit goes to whoever paid, where no name is kept for an approver to compare."""
    credit, hashed = record.request.credit, record.evaluation.payment.payer.hashed
    if not (credit and hashed and (hashed.customer or hashed.email)):
        return None
    if context.ledger.customer_key(credit.customer_id) in (hashed.customer, hashed.email):
        return "That is who paid."
    return "That is not the id or the address that came with the payment."


def cautions(outlook: Outlook, background: Background) -> list[str]:
    """Why a hold should be read in full before it is decided, in a word or two each."""
    record, tally = outlook.record, outlook.tally
    request, decision = record.request, record.evaluation.decision
    held_for = decision.reasons(Verdict.STEP_UP)
    is_duplicate = background.has_equal_refund or POSSIBLE_DUPLICATE in decision.enforced_ids
    accepts_changes = outlook.forecast and outlook.forecast.changes
    to_customer = words_to_customer(record)
    has_terms = len(request.processor_params) > len(to_customer) or wording.side_effects(record)
    found = {
        "Changed": outlook.changes or accepts_changes or tally.lapsed,
        "Blocked": outlook.obstacles or not tally.can_be_completed,
        "Failed before": outlook.failed_before,
        "Possible duplicate": is_duplicate,
        "Unchecked": outlook.unread or any(one.unknown_facts or one.error for one in held_for),
        "Warning": any(one.is_built_in and one.id != POSSIBLE_DUPLICATE for one in held_for),
        "High risk": decision.facts.get("risk.level") in ("high", "critical"),
        "Disputed": any(payment.disputed for payment in record.evaluation.payments),
        "Rejected before": background.rejections,
        "Has a note": background.notes and not request.override,
        "Reduced": outlook.on_offer != record.asked,
        "Override": request.override,
        "Split": record.is_split,
        "Has terms": not request.action and has_terms,
        "Writes to the customer": to_customer,
        "Action": request.action,
    }
    return [*(label for label, applies in found.items() if applies), *_order_cautions(record)]


def _order_cautions(record: RequestRecord) -> Iterator[str]:
    standing = order_wording.standing_of(record)
    if standing is None or not record.evaluation.payment.exists:
        return
    if standing.order is None:
        yield "Order not known"
    elif standing.claim_kind == "cancellation" and standing.status != "cancelled":
        yield "Order not cancelled"
    elif order_wording.unexplained(standing) and not record.request.action:
        yield "Beyond its claim" if standing.claimed else "Claims no line"
