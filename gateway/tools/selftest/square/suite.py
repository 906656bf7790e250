from gateway.tools.selftest import assumptions as common_assumptions
from gateway.tools.selftest import scenarios as common_scenarios
from gateway.tools.selftest.square import assumptions, scenarios
from gateway.tools.selftest.square.till import SquareTill
from gateway.tools.selftest.suite import Suite

_SANDBOX = "https://connect.squareupsandbox.com"

SUITE = Suite(
    till=SquareTill,
    checks=[
        *(common_assumptions.CHECKS + assumptions.CHECKS),
        *(common_scenarios.CHECKS + scenarios.CHECKS),
    ],
    test_address=_SANDBOX,
    key_advice="An application's Sandbox access token has every permission that this needs.",
    when_live=(
        f"may be for production. Square's Sandbox is at {_SANDBOX}; on a local address, the token "
        "must have `sandbox` in it"
    ),
)
