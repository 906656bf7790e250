"""The page behind an approval link. GET and HEAD only show it: mail scanners open links."""

from starlette.requests import Request
from starlette.responses import Response

from gateway.app.runtime import Runtime
from gateway.domain.action_outcomes import outcome
from gateway.domain.records import ApprovalStatus
from gateway.domain.states import State
from gateway.pipeline import Context
from gateway.services.links import Link, open_link
from gateway.web.forms import read_posted_form
from gateway.web.pages.card import read_card, read_sequel
from gateway.web.pages.decision import decide, look_again
from gateway.web.pages.failures import failure_page
from gateway.web.pages.rendering import notice, page
from gateway.web.pages.signed_in_only import lead_to_console

_ENDINGS = {
    "yes": "The refund was paid.",
    "no": "It has not been paid.",
    "unknown": "The refund was sent, and the processor has not confirmed it.",
}


class ApprovalPage:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def handle(self, request: Request) -> Response:
        context = self._runtime.context
        try:
            link = await open_link(context, self._runtime.signer, request.path_params["token"])
            if link is None:
                return notice(
                    404,
                    "This link is not valid",
                    "Check that the whole link was copied, or ask for a new one.",
                )
            if context.config.settings.approvals.require_sign_in:
                return lead_to_console(context, link, request)
            if context.clock() >= link.expires_at:
                return await _lapsed(context, link)
            return await _answer(context, link, request)
        except Exception as error:
            return failure_page(error, request)


async def _answer(context: Context, link: Link, request: Request) -> Response:
    record, attempt = link.record, None
    if request.method == "POST":
        form = dict(await read_posted_form(request))
        attempt = await decide(context, record, link.actor, form)
        record = attempt.result.record
        # A script's post has no promise, and is answered in one step.
        if "promise" in form and not attempt.is_malformed:
            return look_again(context, attempt)
    settings = context.config.settings.server
    return page(
        "approval.html",
        attempt.status if attempt else 200,
        card=await read_card(context, record, link.approver, request, attempt),
        console=f"{settings.url}/console",
        home_currency=settings.currency,
        zone=settings.timezone,
        now=context.clock(),
    )


async def _lapsed(context: Context, link: Link) -> Response:
    """An old link says how things ended, and no longer shows the customer."""
    record, approval = link.record, link.record.approval
    sequel = await read_sequel(context, record)
    if approval and approval.is_pending and context.clock() < approval.expires_at:
        text = f"The request {record.id} is held again. Use the newest notice, or the console."
    elif record.request.action:
        is_undecided = record.awaits_approval or record.state is State.EXPIRED
        ended = f"The request {record.id} is no longer waiting. {outcome(record).text}"
        text = "Nobody decided in time, so this request changed nothing." if is_undecided else ended
    elif record.awaits_approval or record.state is State.EXPIRED:
        ending = "it moved no money." if sequel else "no money has moved. The agent can ask again."
        text = f"Nobody decided in time, so {ending}"
    elif approval and approval.status is ApprovalStatus.CANCELLED:
        text = f"The request {record.id} ended before anyone decided it, and moved no money."
    elif record.state is State.PARTIALLY_PAID:
        paid = "accepted" if record.has_pending_leg else "paid"
        text = f"The request {record.id} was decided in time. Only part of it was {paid}."
    elif record.state is State.PENDING:
        text = f"The request {record.id} was decided in time. The processor is still completing it."
    else:
        ending = "It moved no money itself." if sequel else _ENDINGS[record.state.money_moved]
        text = f"The request {record.id} was decided in time. {ending}"
    console = f"{context.config.settings.server.url}/console"
    return page("link_expired.html", 410, text=text, sequel=sequel, console=console)
