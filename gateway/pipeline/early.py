"""What a request must find out for itself while a first import is under way, for minutes perhaps.

Each function raises `Unavailable`.
"""

from gateway.domain.errors import Unavailable
from gateway.domain.history import HISTORY_SPAN
from gateway.domain.ids import agent_of
from gateway.domain.payments import Payment, ProcessorAccount
from gateway.domain.requests import RefundRequest
from gateway.domain.states import LIVE
from gateway.ledger import movements
from gateway.ledger.payers import payer_keys
from gateway.pipeline import ingest
from gateway.pipeline.context import Context
from gateway.processors.base import GivesCredit, ListsByCustomer


async def complete(context: Context, request: RefundRequest, payment: Payment) -> Payment:
    """Where its payer's history is still short after this, the rules that need it match."""
    is_importing, is_payer_read = context.is_importing(payment), False
    if context.config.policies[request.agent_id].needs_history:
        is_payer_read = await _read_payer(context, payment)
        await _wait_for_history(context, payment)
    if not is_importing or is_payer_read:
        return payment
    await _find_lost_refunds(context, payment)
    if payment.payer.customer_id:
        payment = await with_credit_notes(context, payment)
    if request.claim:
        await _check_no_claim_is_lost(context, payment)
    return payment


async def with_credit_notes(context: Context, payment: Payment) -> Payment:
    processor = context.processors.get(payment.processor_id)
    if isinstance(processor, GivesCredit) and payment.basis == "payment":
        return await processor.with_credit_notes(payment)
    return payment


async def _read_payer(context: Context, payment: Payment) -> bool:
    """True if the ledger now has all that their own processor has given them."""
    processor, read = context.processors.get(payment.processor_id), context.readiness.payers_read
    keys = payer_keys(context.ledger, payment)
    whose, awaited = (payment.processor_id, keys[0]), context.imports_awaited(payment, *keys)
    is_needed = any(account.processor_id == payment.processor_id for account in awaited)
    if is_needed and whose not in read and isinstance(processor, ListsByCustomer):
        pages = await processor.list_given_to(payment, context.clock() - HISTORY_SPAN)
        for page in pages or ():
            await ingest.ingest_page(context, _account_of(payment), page)
        read[whose] = pages is not None
    return read.get(whose, False)


async def _wait_for_history(context: Context, payment: Payment) -> None:
    readiness, keys = context.readiness, payer_keys(context.ledger, payment)
    await readiness.hope_for_import(context.imports_awaited(payment, *keys))
    # A gateway that is in service must not begin to deny refunds because an account was added.
    if not context.is_importing(payment):
        others = filter(readiness.is_progressing, context.imports_awaited(payment, *keys))
        if problem := next(readiness.problems(list(others)), None):
            raise Unavailable(f"The gateway is still {problem}.")


async def _find_lost_refunds(context: Context, payment: Payment) -> None:
    """The gateway's own on this payment, from a ledger that was lost. Their claims still hold."""
    for refund in payment.refunds:
        if agent_of(refund.movement_id or "", context.config.policies):
            known = movements.state_of_refund(payment.processor_id, refund.id)
            if await context.ledger.read(known) is None:
                await ingest.refresh_refund(context, _account_of(payment), refund.id)


async def _check_no_claim_is_lost(context: Context, payment: Payment) -> None:
    """Only the import brings back a credit note that a lost ledger gave, and its lines."""
    for tag in filter(None, (one.movement_id for one in payment.refunds if one.state in LIVE)):
        is_own = agent_of(tag, context.config.policies)
        if is_own and await context.ledger.read(movements.find(tag)) is None:
            raise Unavailable("The gateway is still importing what this payment has been given.")


def _account_of(payment: Payment) -> ProcessorAccount:
    return ProcessorAccount(payment.processor_id, payment.account)
