from gateway.tools.selftest import assumptions as common_assumptions
from gateway.tools.selftest import scenarios as common_scenarios
from gateway.tools.selftest.stripe import (
    action_assumptions,
    action_scenarios,
    assumptions,
    scenarios,
)
from gateway.tools.selftest.stripe.till import StripeTill
from gateway.tools.selftest.suite import Suite

SUITE = Suite(
    till=StripeTill,
    checks=[
        *(common_assumptions.CHECKS + assumptions.CHECKS + action_assumptions.CHECKS),
        *(common_scenarios.CHECKS + scenarios.CHECKS + action_scenarios.CHECKS),
    ],
    # Stripe has one address for both modes, and goes by the key.
    test_address="https://api.stripe.com",
    key_advice="A test-mode secret key (sk_test_...) has every permission that this needs.",
    when_live="is not a test-mode key, which starts with sk_test_ or rk_test_",
)
