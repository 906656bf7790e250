"""Needs attention: what went wrong, or went round the gateway."""

from dataclasses import replace
from itertools import chain

from starlette.responses import Response

from gateway import pipeline
from gateway.domain.actors import Role
from gateway.domain.errors import Conflict, InvalidRequest
from gateway.domain.events import EventType
from gateway.domain.records import RequestRecord
from gateway.domain.states import PAID
from gateway.ledger import journal, movements, outbox, records, search_entries
from gateway.ledger.outbox import Status
from gateway.ledger.queries import attention, lookup
from gateway.services import oversight
from gateway.web.console.dispatch import Action
from gateway.web.console.visit import Visit
from gateway.web.pages.fields import read_note

_LIMIT = 20
_ALERTS = (
    EventType.REFUND_FAILED_LATE,
    EventType.REFUND_REOPENED,
    EventType.REFUND_UNFUNDED,
    EventType.REFUND_STALLED,
    EventType.REFUND_RECOVERED,
    EventType.REFUND_BYPASSED,
)
_LEFT_UNPAID = (EventType.REFUND_FAILED_LATE, EventType.REFUND_EXPIRED)
_RETURN_ALERTS = (EventType.RETURN_UNPAID, EventType.RETURN_OVERDUE)
_BY_STATE = (EventType.REFUND_PROCESSING, EventType.REFUND_EXPIRED)
_CAN_BE_SEEN = (*_ALERTS, *_RETURN_ALERTS, *_BY_STATE, EventType.REFUND_UNREADABLE)
_PROCESSOR_HAS_IT = "The processor has this refund, so its word stands."
_PROCESSOR_HAS_DONE_IT = "The processor shows that it was done, so its word stands."
# By the status that the delivery had. A second press finds one of the last three.
_RESENT = {
    Status.DEAD: "It is being sent again.",
    Status.PENDING: "It is being sent again.",
    Status.DELIVERED: "It was sent again, and has arrived.",
    Status.SKIPPED: "It is out of date, so it was not sent.",
}


async def show(visit: Visit) -> Response:
    report, most = visit.context.ledger.report, _LIMIT + 1
    groups = {kind: await report(attention.alerted(kind, most)) for kind in _ALERTS}
    groups[EventType.REFUND_PROCESSING] = await report(attention.pending(visit.overdue_by, most))
    groups[EventType.REFUND_EXPIRED] = await report(attention.expired(visit.expired_since, most))
    returns = {kind: await report(attention.alerted_returns(kind, most)) for kind in _RETURN_ALERTS}
    unknown = await report(attention.unknown(most))
    items = list(chain(unknown, *groups.values()))
    acting = await report(lookup.requests([item.movement_id for item in items if item.is_action]))
    subjects = {item.request_id or item.movement_id for item in items}
    subjects.update(rma.id for rma in chain(*returns.values()))
    return await visit.render(
        "attention.html",
        people=await report(search_entries.people(subjects)),
        actions={record.id: record for record in acting},
        unknown=unknown,
        groups=groups,
        made_good={
            item.movement_id: await _made_good_by(visit, item)
            for kind in _LEFT_UNPAID
            for item in groups[kind]
        },
        returns=returns,
        unreadable=await report(attention.unreadable(most)),
        dead=await report(outbox.dead(most)),
        limit=_LIMIT,
    )


async def _made_good_by(visit: Visit, item: attention.Item) -> RequestRecord | None:
    assert item.request_id is not None
    record = await visit.context.ledger.report(records.get(item.request_id))
    # A split's other legs may be paid while this one is still owed.
    unpaid = replace(record, movements=(record.movement_by_id(item.movement_id),))
    return await pipeline.made_good_by(visit.context, unpaid)


async def mark_seen(visit: Visit) -> Response:
    context, kind, ids = visit.context, visit.form.get("kind"), visit.form.get("ids", "").split()
    if kind not in _CAN_BE_SEEN or len(ids) > _LIMIT:
        raise InvalidRequest("The form is damaged.")
    count = await oversight.mark_seen(context, visit.actor, EventType(kind), ids)
    marked = f"Marked {count} as seen." if count else ""
    others = f"{len(ids) - count} had already been dealt with." if count < len(ids) else ""
    return visit.done(f"{marked} {others}".strip())


async def resolve(visit: Visit) -> Response:
    form = visit.form
    outcome, paid_as = form.get("outcome"), form.get("paid_as", "").strip()
    if outcome not in ("paid", "not-paid", "done", "not-done"):
        raise InvalidRequest("Say whether it was paid.")
    if (outcome == "paid") != bool(paid_as):
        raise InvalidRequest(
            "Give the processor's id for the refund if it was paid, and only then."
        )
    movement_id, note = form.get("movement", ""), read_note(form, required=True) or ""
    actor, is_done = str(visit.actor), outcome == "done"
    try:
        record, was_taken = await oversight.resolve(
            visit.context, actor, movement_id, note, paid_as=paid_as or None, is_done=is_done
        )
        request_id = record.id
    except Conflict:
        proof = movement_id if is_done else paid_as or None
        if (earlier := await _resolved_before(visit, movement_id, proof)) is None:
            raise
        request_id, was_taken = earlier
    overruled = _PROCESSOR_HAS_DONE_IT if outcome.endswith("done") else _PROCESSOR_HAS_IT
    said = f"It is resolved as {outcome.replace('-', ' ')}." if was_taken else overruled
    return visit.done(said, go_to=f"/refunds/{request_id}")


async def _resolved_before(
    visit: Visit, movement_id: str, paid_as: str | None
) -> tuple[str, bool] | None:
    """What `pipeline.resolve` would have given the first time, if this is a second."""
    report = visit.context.ledger.report
    movement = await report(movements.find(movement_id))
    assert movement is not None
    resolutions = [
        (entry.actor, entry.detail["paid_as"])
        for entry in await report(journal.of_request(movement.request_id))
        if entry.kind == "resolved" and entry.detail["movement"] == movement_id
    ]
    is_own = resolutions == [(str(visit.actor), paid_as)]
    if is_own and (movement.state in PAID) == bool(paid_as):
        return movement.request_id, True
    if not resolutions and movement.processor_refund_id:
        return movement.request_id, False
    return None


async def send_again(visit: Visit) -> Response:
    context, form = visit.context, visit.form
    if not (event_id := form.get("event")):
        await oversight.resend_all_dead(context, visit.actor)
        return visit.done("All that had been given up are being sent again.")
    was = await oversight.resend_dead(context, visit.actor, event_id, form.get("endpoint", ""))
    return visit.done(_RESENT[was.status])


ACTIONS = {
    "seen": Action(mark_seen),
    "resolve": Action(resolve, only_for=Role.OPERATOR),
    "send-again": Action(send_again),
}
