"""The approval queue. A plain hold is decided in its row, and many can be rejected at once."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.responses import Response

from gateway import pipeline
from gateway.domain import order_wording
from gateway.domain.actors import Role
from gateway.domain.decisions import Verdict
from gateway.domain.errors import InvalidRequest
from gateway.domain.forecasts import Forecast, Outlook
from gateway.domain.history import count_of
from gateway.domain.records import RequestRecord
from gateway.domain.tickets import Ticket, ticket_link, ticket_of
from gateway.ledger import LedgerUnavailable, records
from gateway.pipeline import ApproverDecision
from gateway.services import review
from gateway.web.console import holds
from gateway.web.console.dispatch import Action
from gateway.web.console.visit import Visit
from gateway.web.pages import decision
from gateway.web.pages.fields import read_note

_LINES_NAMED = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    outlook: Outlook
    cautions: list[str]
    earlier_refunds: int
    ticket: Ticket | None
    ticket_link: str | None

    @property
    def record(self) -> RequestRecord:
        return self.outlook.record

    @property
    def offer(self) -> Forecast | None:
        """A hold that needs a look gets no button in its row."""
        return None if self.cautions else self.outlook.offer

    @property
    def reasons(self) -> list[str]:
        return order_wording.reasons(self.record.evaluation, Verdict.STEP_UP)

    @property
    def bought(self) -> str | None:
        standing, quote = self.record.evaluation.standing, self.record.quote
        if quote and quote.label:
            return quote.label
        if standing is None or standing.order is None:
            payment = self.record.evaluation.payment
            return payment.description or (payment.order_number and f"Order {payment.order_number}")
        lines = ", ".join(order_wording.name_lines(standing.claimed, _LINES_NAMED))
        return f"Order {standing.order.id}{f': {lines}' if lines else ''}"


async def show(visit: Visit) -> Response:
    picked, filters = visit.request.query_params.getlist("pick"), holds.filters(visit)
    is_confirming = "confirm" in visit.request.query_params and visit.approver
    chosen = await holds.read_named(visit, picked) if is_confirming else []
    if chosen := [record for record in chosen if record.awaits_approval]:
        totals = holds.totals(chosen)
        return await visit.render("reject_many.html", chosen=chosen, totals=totals, filters=filters)

    context, agent_id, page = visit.context, visit.query("agent") or None, visit.page_number
    size = holds.PAGE_SIZE
    query = records.awaiting_approval(size + 1, skip=(page - 1) * size, agent_id=agent_id)
    waiting = await context.ledger.report(query)
    if page > 1 and not waiting:
        kept = [pair for pair in visit.request.query_params.multi_items() if pair[0] != "page"]
        return visit.done(go_to=f"?{urlencode(kept)}")
    # One after another, so that a long queue never keeps a refund waiting for the ledger.
    rows = [row for record in waiting[:size] if (row := await _read_row(visit, record))]
    receipt = await holds.read_receipt(visit)
    theirs = [row.record for row in rows if holds.is_for_viewer(row.outlook)]
    return await visit.render(
        "queue.html",
        rows=rows,
        receipt=receipt,
        next_ids=[one.id for one in holds.in_turn(theirs, receipt.records[0])] if receipt else [],
        picked=[row.record.id for row in rows] if visit.query("all") else picked,
        found_none_picked=is_confirming,
        agents=list(context.config.policies),
        filters=filters,
        page=page,
        has_more=len(waiting) > size,
    )


async def _read_row(visit: Visit, record: RequestRecord) -> Row | None:
    context, ticket = visit.context, ticket_of(record)
    outlook = await pipeline.outlook_for(context, record, visit.approver, afresh=False)
    if outlook is None:
        return None
    background = await review.read_background(context, outlook.record)
    history = background.histories[0]
    return Row(
        outlook=outlook,
        cautions=review.cautions(outlook, background),
        earlier_refunds=count_of(history.by_customer) + history.unnamed,
        ticket=ticket,
        ticket_link=ticket_link(context.config.settings.server.ticket_url, ticket),
    )


async def decide(visit: Visit) -> Response:
    named = await holds.read_named(visit, [visit.form.get("id", "")])
    if not named:
        raise InvalidRequest("The form is damaged.")
    attempt = await decision.decide(visit.context, named[0], visit.actor, visit.form)
    if attempt.is_malformed:
        raise InvalidRequest(" ".join(attempt.result.blockers))
    if holds.went_as_meant(visit, attempt):
        return holds.lead_on(visit, "", named[0].id, anchor="#next")
    return holds.stay_with(visit, attempt)


async def reject(visit: Visit) -> Response:
    """By id, so that nothing is rejected that the confirmation did not count."""
    context, ids, note = visit.context, visit.form.get("ids", "").split(), read_note(visit.form)
    if not 0 < len(ids) <= holds.PAGE_SIZE:
        raise InvalidRequest(f"Tick from 1 to {holds.PAGE_SIZE} requests to reject.")

    async def reject_one(record: RequestRecord) -> None:
        no = ApproverDecision.by(visit.actor, note=note, seen=record.evaluation.number)
        with suppress(LedgerUnavailable):  # The next page says how many were rejected.
            await pipeline.reject(context, record, no)

    chosen = await holds.read_named(visit, ids)
    await asyncio.gather(*map(reject_one, chosen))
    return holds.lead_on(visit, "", *(record.id for record in chosen))


ACTIONS = {
    "decide": Action(decide, only_for=Role.APPROVER),
    "reject": Action(reject, only_for=Role.APPROVER),
}
