"""A request as a page shows it. What a button would do is the pipeline's answer, word for word."""

from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import Request

from gateway import pipeline
from gateway.domain import order_wording
from gateway.domain.decisions import Verdict
from gateway.domain.errors import InvalidRequest
from gateway.domain.forecasts import Forecast, Outlook
from gateway.domain.history import MovementSummary
from gateway.domain.money import Money
from gateway.domain.records import RequestRecord
from gateway.domain.states import State
from gateway.domain.tickets import Ticket, ticket_link, ticket_of
from gateway.ledger import records
from gateway.pipeline import MAX_NOTE_LENGTH, Context
from gateway.services.review import (
    Background,
    check_holder,
    given_since,
    read_background,
    with_earlier_states,
    words_to_customer,
)
from gateway.web.pages import drafts
from gateway.web.pages.decision import DECISIONS, Attempt
from gateway.web.pages.fields import Form, read_number
from gateway.web.pages.order import OrderSheet


@dataclass(frozen=True, slots=True)
class Sequel:
    """What followed a request that ended unpaid."""

    # The live request that took its place.
    stand_in: RequestRecord | None
    # Whatever else its payments have given back since.
    others: list[MovementSummary]


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    # As the ledger has it.
    stored: RequestRecord
    approver: str | None
    is_test: bool
    ticket: Ticket | None
    ticket_link: str | None
    holder_check: str | None
    # While it awaits approval.
    outlook: Outlook | None
    # While someone can approve it, or override its denial.
    background: Background | None
    sequel: Sequel | None

    # The post that this page answers, if it was not redirected.
    attempt: Attempt | None
    # The decision that was posted. Anyone can put it in an address, so it is proof of nothing.
    tried: str | None
    # The amount that the forecast was asked for.
    typed: Money | None
    draft: Form
    max_note_length: int = MAX_NOTE_LENGTH

    @property
    def record(self) -> RequestRecord:
        return self.outlook.record if self.outlook else self.stored

    @property
    def forecast(self) -> Forecast | None:
        """That of the Approve button, or else the one that says why there is none."""
        return (self.outlook.offer or self.outlook.forecast) if self.outlook else None

    @property
    def order(self) -> OrderSheet | None:
        return OrderSheet.of(self.record)

    @property
    def to_customer(self) -> dict[str, str]:
        return words_to_customer(self.record)

    @property
    def terms(self) -> list[tuple[str, str]]:
        request, apart = self.record.request, self.to_customer
        return [pair for pair in request.processor_params + request.remarks if pair[0] not in apart]

    @property
    def reasons(self) -> list[str]:
        return order_wording.reasons(self.record.evaluation, Verdict.STEP_UP)

    @property
    def denials(self) -> list[str]:
        return order_wording.reasons(self.record.evaluation, Verdict.DENY)


async def read_card(
    context: Context,
    record: RequestRecord,
    approver: str | None,
    request: Request,
    attempt: Attempt | None = None,
) -> Card:
    outlook = typed = None
    if record.awaits_approval:
        # A decision that was tried has just read the payment.
        afresh = attempt is None or attempt.is_malformed
        outlook, typed = await _read_outlook(context, record, approver, request, afresh=afresh)
        if outlook is None:
            record = await context.ledger.read(records.get(record.id))
    record = await with_earlier_states(context.ledger, record)
    sequel = await read_sequel(context, record)
    is_open = outlook or (record.state is State.DENIED and not (sequel and sequel.stand_in))
    shown, ticket = outlook.record if outlook else record, ticket_of(record)
    processors = (context.processors.get(leg.processor_id) for leg in record.movements)
    tried = attempt.form.get("decision") if attempt else request.query_params.get("tried")
    is_refused = attempt and not attempt.result.decided_now
    kept = {"note": drafts.kept_note(request, record.id)}
    return Card(
        stored=record,
        approver=approver,
        is_test=all(processor and not processor.is_live for processor in processors),
        ticket=ticket,
        ticket_link=ticket_link(context.config.settings.server.ticket_url, ticket),
        holder_check=check_holder(context, shown),
        outlook=outlook,
        background=await read_background(context, shown) if is_open else None,
        sequel=sequel,
        attempt=attempt,
        tried=tried if approver and tried in DECISIONS else None,
        typed=typed,
        draft=attempt.form if attempt and is_refused else kept,
    )


async def _read_outlook(
    context: Context, record: RequestRecord, approver: str | None, request: Request, *, afresh: bool
) -> tuple[Outlook | None, Money | None]:
    """With the amount in the page's address, unless nobody could approve that."""
    with suppress(InvalidRequest):
        if afresh and approver and (minor := read_number(request.query_params, "amount")):
            typed = Money(minor, record.amount.currency)
            return await pipeline.outlook_for(context, record, approver, typed), typed
    return await pipeline.outlook_for(context, record, approver, afresh=afresh), None


async def read_sequel(context: Context, record: RequestRecord) -> Sequel | None:
    """Nothing is read once money may have moved: a read that failed would hide the outcome."""
    if record.state is State.HELD or record.state.money_moved != "no":
        return None
    stand_in = await pipeline.made_good_by(context, record)
    told = stand_in.own_ids if stand_in else []
    others = [one for one in await given_since(context, record) if one.id not in told]
    return Sequel(stand_in, others) if stand_in or others else None
