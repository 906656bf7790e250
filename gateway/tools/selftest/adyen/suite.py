from gateway.processors.adyen.settings import TEST_URL
from gateway.tools.selftest import scenarios as common_scenarios
from gateway.tools.selftest.adyen import assumptions, scenarios
from gateway.tools.selftest.adyen.till import AdyenTill
from gateway.tools.selftest.suite import Suite

SUITE = Suite(
    till=AdyenTill,
    checks=[*assumptions.CHECKS, *common_scenarios.CHECKS.named("permissions"), *scenarios.CHECKS],
    test_address=TEST_URL,
    key_advice=(
        "This needs the API key of a test credential that may make payments and refunds, on a "
        "merchant account that takes Visa."
    ),
    when_live=(
        f"may be for production. Adyen's test platform is at {TEST_URL}; on a local address, the "
        "key must have `sandbox` in it, or a config must say `live = false`"
    ),
    fake_key_mark="sandbox",
    # The till's webhooks have no password, and tell of no capture.
    settings={"webhook_password": None, "capture": "automatic"},
    caveat=(
        "Adyen's own webhooks and report were not tested: the self-test signed the webhooks "
        "itself. So no refund was seen to be paid, only to be received."
    ),
)
