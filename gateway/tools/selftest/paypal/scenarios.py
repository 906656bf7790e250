"""Requests that only PayPal can be put through, or that take another course there."""

from gateway.tools.selftest.checks import Checklist, expect
from gateway.tools.selftest.paypal.assumptions import SEARCHED
from gateway.tools.selftest.paypal.till import CAPTURES, PayPalTill
from gateway.tools.selftest.scenarios import expect_reconciled
from gateway.tools.selftest.till import unique
from gateway.tools.selftest.trial import Trial

CHECKS = Checklist()


@CHECKS.scenario("A refund on PayPal's own routes, with a token from them, gets PayPal's answer.")
async def paypal_sdk(till: PayPalTill, gateway: Trial) -> None:
    sale = await till.sell(2000)
    grant = await gateway.post(
        "/paypal/v1/oauth2/token",
        auth=("selftest", gateway.agent_key),
        data={"grant_type": "client_credentials"},
    )
    made = await gateway.post(
        f"/paypal{CAPTURES}/{sale.id}/refund",
        headers={"Authorization": f"Bearer {grant['access_token']}", "PayPal-Request-Id": unique()},
        json={"amount": till.money(500)},
    )
    (held,) = await till.expect_refunds(sale, 500)
    expect("the refund in the answer", made["id"], held.id)


@CHECKS.scenario(
    "The gateway understands a week's refunds in the search, and `reconcile` leaves no difference.",
    goes_last=True,
)
async def reconciled(till: PayPalTill, gateway: Trial) -> None:
    await expect_reconciled(till, gateway, SEARCHED)


CHECKS.untestable(
    "denied",
    "scenario",
    "A rule denies a customer's second refund, on another payment.",
    "PayPal does not say who paid by card.",
)
CHECKS.untestable(
    "find-payments",
    "scenario",
    "A payment is found by its customer, email address and order reference.",
    "PayPal does not say who paid by card, and its search lags by hours.",
)
