"""Store credit, which an operator can redeem or revoke."""

import secrets

from starlette.responses import Response

from gateway.domain.actors import Role
from gateway.domain.credits import CreditStatus
from gateway.domain.errors import InvalidRequest
from gateway.ledger import store_credits
from gateway.services import store_credit
from gateway.web.console.dispatch import Action
from gateway.web.console.listing import show_listing
from gateway.web.console.visit import Visit
from gateway.web.pages.fields import read_amount, read_note


async def show(visit: Visit) -> Response:
    context = visit.context
    named = await context.ledger.report(store_credits.find(visit.query("q")))
    found = [named.at(context.clock())] if named else []
    return await show_listing(visit, "credits.html", CreditStatus, found, store_credit.page)


async def show_one(visit: Visit) -> Response:
    credit = await store_credit.get(visit.context, visit.actor, visit.request.path_params["id"])
    return await visit.render(
        "credit.html",
        credit=credit,
        redemptions=await store_credit.redemptions(visit.context, visit.actor, credit.id),
        # So that a form which is sent twice redeems once.
        idempotency_key=secrets.token_hex(16),
    )


async def redeem(visit: Visit) -> Response:
    credit = await store_credit.get(visit.context, visit.actor, visit.request.path_params["id"])
    amount = read_amount(visit.form, "amount", credit.amount.currency)
    if amount is None or amount.minor == 0:
        raise InvalidRequest("Give the amount to redeem.")
    await store_credit.redeem(
        visit.context,
        visit.actor,
        credit.id,
        amount=amount.minor,
        idempotency_key=visit.form.get("idempotency_key"),
        reference=visit.form.get("reference", "").strip() or None,
    )
    return visit.done(f"Redeemed {amount}.")


async def revoke(visit: Visit) -> Response:
    credit_id, reason = visit.request.path_params["id"], read_note(visit.form, "reason")
    await store_credit.revoke(visit.context, visit.actor, credit_id, reason=reason)
    return visit.done("It is revoked.")


ACTIONS = {
    "redeem": Action(redeem, only_for=Role.OPERATOR),
    "revoke": Action(revoke, only_for=Role.OPERATOR),
}
