"""Three real replicas on one PostgreSQL, while one is killed and the database crashes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from time import sleep

import httpx
import pytest

from tests.helpers.checks import code
from tests.helpers.clock import eventually
from tests.helpers.deployment import Deployment
from tests.helpers.postgres import shared_server
from tests.helpers.processes import run_command

pytestmark = pytest.mark.postgres

AMOUNT, ALLOWED, ASKED = 1000, 120, 150


@pytest.fixture
def deployment(tmp_path):
    now = datetime.now(UTC)
    # The replicas are on the real clock, so put them where it is about noon.
    zone = f"Etc/GMT{now.hour - 12:+d}"
    with closing(Deployment(tmp_path, "postgresql")) as deployment:
        deployment.clock.set(now.isoformat())
        yield deployment.configure(
            server={"timezone": zone},
            agent={"caps": {"daily": f"{AMOUNT * ALLOWED // 100} USD"}},
            processors={"stripe": {"timeout": "2s"}},
        )


def test_no_cap_is_passed_and_nothing_is_paid_twice(deployment, spawn):
    replicas = spawn(3)
    charges = [deployment.stripe.add_charge(10 * AMOUNT) for _ in range(ASKED)]

    def insist(number):
        """As an agent would: the same call, to the next replica, until the answer is final."""
        request = {
            "data": {"charge": charges[number]["id"], "amount": AMOUNT},
            "headers": {"Idempotency-Key": f"refund-{number}"},
        }
        for attempt in range(600):
            url = replicas[(number + attempt) % len(replicas)].url
            try:
                answer = deployment.call("POST", f"{url}/v1/refunds", **request)
            except httpx.TransportError:
                continue
            if answer.status_code not in (429, 503):
                return code(answer)
            sleep(0.2)
        return "no final answer"

    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(insist, range(ASKED))
        eventually(lambda: len(deployment.paid()) >= 20)
        replicas[0].kill()
        eventually(lambda: len(deployment.paid()) >= 50)
        shared_server().restart(crash=True)
        answers = list(answers)

    assert sorted(answers) == ["paid"] * ALLOWED + ["refund_denied"] * (ASKED - ALLOWED)
    assert [deployment.paid(charge) for charge in charges] == [
        [AMOUNT] if answer == "paid" else [] for answer in answers
    ]
    for command in (["ledger", "verify"], ["reconcile"]):
        result = run_command(*command, "--config", deployment.config_path)
        assert result.returncode == 0, result.stdout + result.stderr
