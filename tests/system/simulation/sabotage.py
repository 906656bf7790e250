"""Safeguards to take out, one at a time, to show that the model notices."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from functools import partial
from unittest.mock import AsyncMock, Mock, patch

from gateway.domain.actions import Gift
from gateway.domain.decisions import ALREADY_GIVEN, UNPRICED, UNUSED_TIME_GIVEN
from gateway.domain.payments import Payer, PaymentStatus
from gateway.domain.scopes import CustomerScope
from gateway.domain.standing import UNVERIFIED, Balance, Standing
from gateway.domain.states import LIVE, PAID, State
from gateway.domain.time import Period, from_millis, to_millis
from gateway.ledger import movements, orders
from gateway.ledger.db import sql
from gateway.ledger.histories import Lookup
from gateway.pipeline import ownership, pricing, recovery
from gateway.policy import action_checks, caps
from gateway.processors.adyen import webhooks as adyen_webhooks
from gateway.processors.adyen.api import AdyenApi
from gateway.processors.adyen.events import Step
from gateway.processors.adyen.lifecycle import Lifecycle
from gateway.processors.base import NotSent, Unknown
from gateway.processors.paypal.api import PayPalApi
from gateway.processors.stripe import StripeProcessor, reversals
from gateway.processors.stripe.actions import calls
from gateway.processors.stripe.api import StripeApi
from gateway.processors.stripe.objects import ListedCharge
from tests.system.simulation import model
from tests.system.simulation.scenario import simulate
from tests.system.simulation.world import seeds_from


def _reservation():
    """A refund counts against the caps once it is paid, and not while it is on its way."""
    return patch("gateway.ledger.postings.RESERVED", PAID)


def _repeat_check():
    """Only an idempotency key makes a request a repeat."""
    return patch("gateway.pipeline.idempotency.find_original", return_value=None)


def _stable_key():
    """Each attempt goes to Stripe under a key of its own."""
    call, attempts = StripeApi.call, itertools.count()

    def with_new_key(*arguments, idempotency_key=None, **options):
        key = idempotency_key and f"{idempotency_key}-{next(attempts)}"
        return call(*arguments, idempotency_key=key, **options)

    return patch.object(StripeApi, "call", with_new_key)


def _key_lifetime():
    """A call is sent again however old its key is, and though it could not be looked for.

    Either check is enough here, where every refund is listed long before its key lapses.
    """
    next_step = recovery._next_step
    return patch.multiple(
        recovery,
        _key_is_surely_known=lambda *_: True,
        _next_step=lambda *arguments, has_looked: next_step(*arguments, has_looked=True),
    )


def _proof():
    """A call that got no clear answer is taken not to have been sent."""
    send = StripeProcessor.send

    async def assuming_the_best(processor, movement):
        result = await send(processor, movement)
        return NotSent(result.reason) if isinstance(result, Unknown) else result

    return patch.object(StripeProcessor, "send", assuming_the_best)


def _claims():
    """A return, or a refund that ended unpaid, can be made good again."""
    return patch("gateway.pipeline.claims._conflicts", side_effect=lambda *_: iter(()))


def _credit_freeze():
    """Store credit can be spent as soon as a backup has been restored."""
    return patch("gateway.ledger.store_credits.freeze_all", return_value=0)


def _schedules():
    """A time that a wrong clock wrote is waited for."""
    return patch("gateway.pipeline.recovery.CLOCK_SKEW", timedelta(days=365))


def _quorum():
    """One approver is always enough."""
    return patch("gateway.policy.authority.Quorum.still_needed", return_value=0)


def _reversals():
    """Whatever Stripe lists as a refund is one."""

    async def none(reader, listed):
        return reversals.Reversals([], [])

    return patch.object(reversals, "among", none)


def _pending_payments():
    """A debit counts as paid as soon as it is made."""
    return patch.object(ListedCharge, "payment_status", PaymentStatus.PAID)


def _line_balances():
    """What is given for a line is not noted against it."""
    return patch("gateway.ledger.postings.set_line_claims")


def _other_payments():
    """Each payment of an order has balances of its own."""
    return patch("gateway.ledger.postings.link_order")


def _unlinked_payments():
    """An unpriced claim is overlooked on its order's other payments, until its own is linked."""
    unlinked = orders.unlinked
    return patch.object(
        orders, "unlinked", lambda *_: replace(unlinked(*_), read_rows=lambda _: [])
    )


def _unpriced_claims():
    """A claim that is made while the order cannot be read takes no lines."""
    return patch("gateway.pipeline.balances._take_unpriced")


def _unverified_claims():
    """A claim that cannot be checked is taken at its word."""
    objecting = Standing.objecting

    def unless_unverified(standing, objection, message):
        return standing if objection == UNVERIFIED else objecting(standing, objection, message)

    return patch.object(Standing, "objecting", unless_unverified)


def _shop_refunds():
    """What the shop says that it has refunded is ignored."""
    of = Balance.of

    def by_ledger_alone(lines, share):
        return of([replace(line, refunded=0) for line in lines], share)

    return patch.object(Balance, "of", by_ledger_alone)


def _line_release():
    """A refund that has failed keeps its lines."""
    return patch("gateway.ledger.orders._LIVE", sql.literals(LIVE | {State.FAILED}))


def _ownership():
    """Any payment that a scoped key names is its customer's."""
    return patch.object(CustomerScope, "owns", return_value=True)


def _record_ownership():
    """A scoped key sees every request and return of its agent's."""

    async def all_of_them(context, scope, subjects):
        return set(subjects)

    return patch.object(ownership, "_owned_among", all_of_them)


def _repeat_ownership():
    """While the processor is down, a repeat is answered whoever's it is."""

    async def all_of_them(context, request, found):
        return found

    return patch.object(ownership, "own_movements", all_of_them)


def _key_namespaces():
    """An agent's customers share their idempotency keys."""
    return patch("gateway.ledger.postings.namespace", return_value=())


def _key_ending():
    """A scoped key that has been ended goes on working."""
    return patch("gateway.ledger.scoped_keys.end")


def _hourly_caps():
    """An hourly cap starts again every quarter of an hour."""

    def quarter(moment, zone):
        start = to_millis(moment) - to_millis(moment) % movements.QUARTER_HOUR
        return Period(from_millis(start), from_millis(start + movements.QUARTER_HOUR))

    return patch.dict(caps._PERIODS, {caps.Window.HOUR: quarter})


def _rolling_caps():
    """A rolling cap counts only the whole quarters of an hour in its window."""
    trailing = caps.trailing

    def whole_quarters(span, moment):
        period = trailing(span, moment)
        start = to_millis(period.start)
        return replace(period, start=from_millis(start + -start % movements.QUARTER_HOUR))

    return patch.object(caps, "trailing", whole_quarters)


def _one_at_a_time():
    """An action is sent though another on its target is in doubt, or was done since its quote."""
    obstacle = pricing.obstacle
    return patch.object(
        pricing, "obstacle", lambda payment, history, _: obstacle(payment, history, ())
    )


def _action_check(rule):
    """That built-in check matches nothing."""
    check = action_checks.check
    return patch.object(
        action_checks, "check", lambda case: (m for m in check(case) if m.id != rule)
    )


def _deduction(gift):
    """Value of that kind is priced with no regard to what has been given already."""
    worth = pricing._worth

    def whole(quote, *earlier):
        return quote.value if quote.gives is gift else worth(quote, *earlier)

    return patch.object(pricing, "_worth", whole)


def _risen_value():
    """A yes stands though the action has come to be worth more."""
    return patch("gateway.pipeline.recheck._quote_changes", return_value=())


def _target_version():
    """An action is sent again though its target has changed since it was priced."""
    return patch.object(calls, "_version", return_value="")


def _proof_of_action():
    """A subscription that has ended is taken to have been ended by the gateway."""
    is_done = calls._is_done
    return patch.object(
        calls,
        "_is_done",
        lambda one, target: target["status"] == "canceled" or is_done(one, target),
    )


def _half_done():
    """An operator's word that its refund was not paid is taken to mean that nothing was done."""
    return patch.object(recovery, "_was_action_taken", return_value=False)


def _restored_holds():
    """A hold that a restore has brought back keeps its old price, though it went at another."""
    return patch("gateway.pipeline.ingest.pricing", Mock(at_price=lambda held, *_: held))


def _receipts():
    """An action that a restore has lost is not looked for in Stripe's events."""
    return patch("gateway.processors.stripe.actions.receipts._as_listed", return_value=None)


def _read_ahead():
    """What is read ahead of a refund outlasts another refund for the same customer."""
    return patch("gateway.ledger.postings._change_to", return_value=sql.Change(()))


def _payer_totals():
    """A refund that fails stays in a busy customer's totals."""
    return patch("gateway.ledger.payer_totals.recounting", lambda *_: nullcontext())


def _history_on_demand():
    """Until the import ends, a customer is taken to have had no refund."""
    return patch.object(StripeProcessor, "list_given_to", AsyncMock(return_value=[]))


def _request_id():
    """Each attempt goes to PayPal under a request id of its own."""
    call, attempts = PayPalApi.call, itertools.count()

    def with_new_id(*arguments, request_id=None):
        return call(*arguments, request_id=request_id and f"{request_id}-{next(attempts)}")

    return patch.object(PayPalApi, "call", with_new_id)


def _restore_wait():
    """After a restore, a list that is behind is taken to have all that was lost."""
    return patch("gateway.reconcile.sync._check_lists_what_was_lost", AsyncMock())


def _one_address():
    """A customer's refunds at one processor are not counted at another."""
    return patch.object(Lookup, "_by_address", return_value=(None, "", "", 0) * 2)


def _adyen_key():
    """Each attempt goes to Adyen under a key of its own."""
    post, attempts = AdyenApi.post, itertools.count()
    return patch.object(
        AdyenApi, "post", lambda api, path, body, key: post(api, path, body, f"{next(attempts)}")
    )


def _acknowledgement():
    """A refund that Adyen has received is taken to have been paid."""
    return patch("gateway.processors.adyen.refunds.State", Mock(PENDING=State.SUCCEEDED))


def _rejections():
    """A refund's webhook says that it was paid, whatever its `success`."""
    return patch.dict(adyen_webhooks._STEPS, {("REFUND", "false"): Step.REFUNDED})


def _every_item():
    """One signed item vouches for its whole batch."""
    return patch.object(adyen_webhooks, "all", any, create=True)


def _replays():
    """An authorisation that comes again with another shopper takes the place of the first."""
    as_new_version = Lifecycle.as_new_version

    def as_first(lifecycle, told):
        new = as_new_version(lifecycle, told)
        return new and new.model_copy(update={"version": -new.version})

    return patch.object(Lifecycle, "as_new_version", as_first)


def _unsigned_payers():
    """Whoever an item names is the payer, though no password vouches for that."""
    payer = Lifecycle.payer

    def trusted(lifecycle):
        hashed = payer(lifecycle).hashed
        named = hashed and tuple(filter(None, (hashed.customer, hashed.email)))
        return Payer(hashed=hashed and replace(hashed, verified=named))

    return patch.object(Lifecycle, "payer", trusted)


# Each with the promise that it is there to keep.
SAFEGUARDS = {
    "reservation": (_reservation, model.CAPS_HOLD),
    "repeat-check": (_repeat_check, model.AT_MOST_ONCE),
    "stable-key": (_stable_key, model.AT_MOST_ONCE),
    "key-lifetime": (_key_lifetime, model.AT_MOST_ONCE),
    "proof": (_proof, model.TRUE_ANSWERS),
    "claims": (_claims, model.MADE_GOOD_ONCE),
    "credit-freeze": (_credit_freeze, model.CREDIT_HOLDS),
    "schedules": (_schedules, model.LIVENESS),
    "quorum": (_quorum, model.NO_WAY_ROUND),
    "reversals": (_reversals, model.AGREEMENT),
    "pending-payments": (_pending_payments, model.NO_WAY_ROUND),
    "line-balances": (_line_balances, model.LINES_HOLD),
    "other-payments": (_other_payments, model.LINES_HOLD),
    "unlinked-payments": (_unlinked_payments, model.LINES_HOLD),
    "unpriced-claims": (_unpriced_claims, model.LINES_HOLD),
    "unverified-claims": (_unverified_claims, model.LINES_HOLD),
    "shop-refunds": (_shop_refunds, model.RIGHT_PRICE),
    "line-release": (_line_release, model.RIGHT_PRICE),
    "ownership": (_ownership, model.ONE_CUSTOMER),
    "record-ownership": (_record_ownership, model.ONE_CUSTOMER),
    "repeat-ownership": (_repeat_ownership, model.ONE_CUSTOMER),
    "key-namespaces": (_key_namespaces, model.ONE_CUSTOMER),
    "key-ending": (_key_ending, model.ONE_CUSTOMER),
    "hourly-caps": (_hourly_caps, model.CAPS_HOLD),
    "rolling-caps": (_rolling_caps, model.CAPS_HOLD),
    "read-ahead": (_read_ahead, model.NO_ERRORS),
    "payer-totals": (_payer_totals, model.NO_ERRORS),
}
_OF_ACTIONS = {
    "one-at-a-time": (_one_at_a_time, model.AGREEMENT),
    "already-given": (partial(_action_check, ALREADY_GIVEN), model.TIME_GIVEN_ONCE),
    "unused-time": (partial(_action_check, UNUSED_TIME_GIVEN), model.TIME_GIVEN_ONCE),
    "unpriced-actions": (partial(_action_check, UNPRICED), model.AS_APPROVED),
    "earlier-refunds": (partial(_deduction, Gift.UNUSED_TIME), model.TIME_GIVEN_ONCE),
    "written-off-debts": (partial(_deduction, Gift.DEBT), model.AGREEMENT),
    "risen-value": (_risen_value, model.AS_APPROVED),
    "target-version": (_target_version, model.AGREEMENT),
    "proof-of-action": (_proof_of_action, model.TRUE_ANSWERS),
    "half-done": (_half_done, model.TRUE_ANSWERS),
    "restored-holds": (_restored_holds, model.AGREEMENT),
    "receipts": (_receipts, model.AGREEMENT),
}
_OF_PAYPAL = {
    "request-id": (_request_id, model.AT_MOST_ONCE),
    "search-wait": (_restore_wait, model.CAPS_HOLD),
    "one-address": (_one_address, model.ONE_HISTORY),
}
_OF_ADYEN = {
    "adyen-key": (_adyen_key, model.AT_MOST_ONCE),
    "acknowledgement": (_acknowledgement, model.TRUE_ANSWERS),
    "rejections": (_rejections, model.AGREEMENT),
    "report-wait": (_restore_wait, model.AT_MOST_ONCE),
    "every-item": (_every_item, model.AGREEMENT),
    "replays": (_replays, model.ONE_CUSTOMER),
    "unsigned-payers": (_unsigned_payers, model.ONE_CUSTOMER),
}
_OF_IMPORTING = {"history-on-demand": (_history_on_demand, model.ONE_HISTORY)}
_BY_THEME = {
    "importing": _OF_IMPORTING,
    "actions": _OF_ACTIONS,
    "paypal": _OF_PAYPAL,
    "adyen": _OF_ADYEN,
}
SAFEGUARDS |= _OF_ACTIONS | _OF_PAYPAL | _OF_ADYEN | _OF_IMPORTING


def first_catch(safeguard, first, count):
    """The first seed at which that promise is broken without it, and the violation."""
    removal, promise = SAFEGUARDS[safeguard]
    seeds = seeds_from(first, count, [t for t, own in _BY_THEME.items() if safeguard in own])
    with removal():
        for seed in seeds:
            for violation in simulate(seed).violations:
                if violation.promise == promise:
                    return seed, violation
    return None
