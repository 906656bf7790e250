from gateway.tools.selftest import assumptions as common_assumptions
from gateway.tools.selftest import scenarios as common_scenarios
from gateway.tools.selftest.paypal import assumptions, scenarios
from gateway.tools.selftest.paypal.till import CARD_FEATURE, PayPalTill
from gateway.tools.selftest.suite import Suite

_SANDBOX = "https://api-m.sandbox.paypal.com"

SUITE = Suite(
    till=PayPalTill,
    checks=[
        *common_assumptions.CHECKS.named(
            "idempotent-replay", "racing-calls-pay-once", "tag-kept", "over-refund-refused"
        ),
        *assumptions.CHECKS,
        *common_scenarios.CHECKS.named(
            *("permissions", "paid", "held-then-approved", "repeated", "found-again"),
            *("refunded-elsewhere", "unsettled", "disputed", "pending", "webhooks"),
        ),
        *scenarios.CHECKS,
    ],
    test_address=_SANDBOX,
    key_advice=(
        'This needs the secret of a Sandbox app with the features "Customer disputes", '
        f'"Transaction search" and "{CARD_FEATURE}".'
    ),
    when_live=(
        f"may be for production. PayPal's Sandbox is at {_SANDBOX}; on a local address, the secret "
        "must have `sandbox` in it, or a config must say `live = false`"
    ),
    fake_key_mark="sandbox",
    caveat="Every test payment was by card. None from a PayPal account was tested.",
)
