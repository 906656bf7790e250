"""One refund: how it stands, what happened to it, why, and what can still be done."""

import asyncio
from dataclasses import replace
from weakref import WeakValueDictionary

from starlette.responses import Response

from gateway import pipeline
from gateway.domain.actors import Role
from gateway.domain.errors import Conflict, GatewayError, InvalidRequest, NotFound, Unavailable
from gateway.domain.forecasts import Forecast
from gateway.domain.money import Money
from gateway.domain.order_wording import has_nominal_amount
from gateway.domain.records import Evaluation, RequestRecord
from gateway.domain.returns import Return
from gateway.domain.states import State
from gateway.ledger import (
    controls,
    journal,
    movements,
    outbox,
    records,
    returns,
    search_entries,
    store_credits,
)
from gateway.pipeline import Context, can_cancel, is_only_acknowledged
from gateway.policy import explanation
from gateway.policy.explanation import Check
from gateway.web.console import attention, holds, timeline
from gateway.web.console.dispatch import Action
from gateway.web.console.visit import Visit
from gateway.web.pages import decision
from gateway.web.pages.card import Card, read_card
from gateway.web.pages.decision import Attempt
from gateway.web.pages.fields import read_note, read_number
from gateway.web.pages.rendering import notice

# An agent that retries in a loop leaves an entry each time.
_MAX_STEPS = 100
# An override takes two transactions, and a second tap must not report on the moment between them.
_overriding = WeakValueDictionary[str, asyncio.Lock]()


async def show(visit: Visit) -> Response:
    report, any_id = visit.context.ledger.report, visit.request.path_params["id"]
    if record := await report(records.find(any_id)):
        return await _show_request(visit, record, None)
    if refund := await report(movements.find_external(any_id)):
        people = await report(search_entries.people([refund.id]))
        return await visit.render("external_refund.html", refund=refund, people=people)
    raise _not_found(any_id)


async def decide(visit: Visit) -> Response:
    attempt = await decision.decide(visit.context, await _read(visit), visit.actor, visit.form)
    record = attempt.result.record
    if attempt.is_malformed:
        return await _show_request(replace(visit, status=attempt.status), record, attempt)
    if holds.went_as_meant(visit, attempt):
        if following := await holds.next_after(visit, record):
            return holds.lead_on(visit, f"/refunds/{following.id}", record.id)
        if not record.awaits_approval:
            return visit.done(go_to=visit.path)
    return holds.stay_with(visit, attempt)


async def override(visit: Visit) -> Response:
    form, denied = visit.form, await _read(visit)
    # An action is priced again, and its promise says whether that is what was shown.
    minor = None if denied.request.action and "promise" in form else read_number(form, "amount")
    yes = pipeline.ApproverDecision.by(
        visit.actor,
        note=read_note(form, "reason", required=True),
        seen=read_number(form, "seen") or denied.evaluation.number,
        amount=None if minor is None else Money(minor, denied.amount.currency),
        promise=form.get("promise"),
    )
    async with _overriding.setdefault(denied.id, asyncio.Lock()):
        made = await _made_by_first_tap(visit, denied)
        try:
            made = made or (await pipeline.override_denial(visit.context, denied, yes)).record
        except InvalidRequest as refusal:
            # The first tap may have gone to another replica.
            if (made := await _made_by_first_tap(visit, denied)) is None:
                return visit.done(f"It was not overridden. {refusal}", go_to=visit.path)
    return visit.done(go_to=f"/refunds/{made.id}?tried=approve")


async def _made_by_first_tap(visit: Visit, denied: RequestRecord) -> RequestRecord | None:
    """This approver's own override, if they have made one since the form was shown."""
    context, shown = visit.context, read_number(visit.form, "overrides_seen") or 0
    since = _overrides(await context.ledger.read(journal.of_request(denied.id)))[shown:]
    own = [entry.detail["by"] for entry in since if entry.actor == str(visit.actor)]
    return await pipeline.find_outcome(context, None, own[-1]) if own else None


def _overrides(entries: list[journal.Entry]) -> list[journal.Entry]:
    return [entry for entry in entries if entry.kind == "overridden" and "by" in entry.detail]


async def cancel(visit: Visit) -> Response:
    try:
        await pipeline.cancel(visit.context, await _read(visit), visit.actor)
    except Conflict as refusal:
        return visit.done(f"It was not cancelled. {refusal}", go_to=visit.path)
    except Unavailable as error:
        text = f"{error} Open the refund again in a moment to see how it stands."
        return notice(503, "It may not have been cancelled", text)
    return visit.done(go_to=visit.path)


async def _read(visit: Visit) -> RequestRecord:
    any_id = visit.request.path_params["id"]
    if record := await visit.context.ledger.report(records.find(any_id)):
        return record
    raise _not_found(any_id)


def _not_found(any_id: str) -> NotFound:
    return NotFound(f"There is no refund {any_id[:80]}.")


async def _show_request(visit: Visit, record: RequestRecord, attempt: Attempt | None) -> Response:
    context, report = visit.context, visit.context.ledger.report
    card = await read_card(context, record, visit.approver, visit.request, attempt)
    record, (override, cannot_override) = card.stored, await _foresee_override(context, card)
    entries, written = await report(journal.of_request(record.id)), controls.notes_on(record.id)
    steps = timeline.steps(entries, await report(written), is_split=record.is_split)
    half = _MAX_STEPS // 2
    earlier = (await report(records.evaluations(record.id)))[:-1] if record.approval else []
    return await visit.render(
        "refund.html",
        card=card,
        receipt=await holds.read_receipt(visit),
        steps=steps if len(steps) <= _MAX_STEPS else [*steps[:half], None, *steps[-half:]],
        steps_left_out=len(steps) - _MAX_STEPS,
        verdicts=[
            (evaluation, *_checks(context, record, evaluation))
            for evaluation in (record.evaluation, *earlier[:1])
        ],
        override=override,
        cannot_override=cannot_override,
        overrides_seen=len(_overrides(entries)),
        can_cancel=can_cancel(context, record),
        acknowledged=[leg for leg in record.movements if is_only_acknowledged(context, leg)],
        returns=await _read_returns(context, record),
        credit=await report(store_credits.find(record.id)) if record.request.credit else None,
        deliveries=await report(outbox.of_request(record.id)),
    )


async def _read_returns(context: Context, record: RequestRecord) -> list[Return]:
    """A return is linked to one request, which is never one that was denied on arrival."""
    report, named = context.ledger.report, record.request.return_id
    if named and (rma := await report(returns.find(named))):
        return [rma]
    return await report(returns.of_request(record.id))


async def _foresee_override(context: Context, card: Card) -> tuple[Forecast | None, str | None]:
    """What an override would do, or else why there can be none. Neither, if it does not arise."""
    is_denied = card.stored.state is State.DENIED and not (card.sequel and card.sequel.stand_in)
    if not card.approver or not (is_denied or (card.outlook and card.outlook.override)):
        return None, None
    try:
        return await pipeline.forecast_override(context, card.stored, card.approver), None
    except GatewayError as refusal:
        return None, str(refusal)


def _checks(
    context: Context, record: RequestRecord, evaluation: Evaluation
) -> tuple[list[Check], bool]:
    """The second result is false if the policy has changed, and only the matches are known."""
    policy, verdict = context.config.policies.get(record.request.agent_id), evaluation.decision
    if policy and policy.digest == verdict.policy_digest:
        is_nominal = has_nominal_amount(record)
        return explanation.explain(
            verdict, policy, record.request, None, is_nominal=is_nominal
        ), True
    return explanation.matched_checks(verdict.matches), False


ACTIONS = {
    "decide": Action(decide, only_for=Role.APPROVER),
    "override": Action(override, only_for=Role.APPROVER),
    "cancel": Action(cancel),
    "resolve": attention.ACTIONS["resolve"],
}
