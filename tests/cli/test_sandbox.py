import re
import subprocess

import pytest

from tests.helpers.processes import COMMAND


@pytest.mark.slow
def test_the_command_serves_a_square_that_the_gateway_can_refund_from(deployment, square):
    command = [*COMMAND, "sandbox", "--processor", "square", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            greeting = sandbox.stdout.readline()
            url, key = re.fullmatch(
                r"A fake Square is at (.+), with the key (.+)\.\n", greeting
            ).groups()
            payment_id = next(line.split()[0] for line in sandbox.stdout if "beans" in line)
            (deployment.directory / "square.key").write_text(key)
            deployment.start(processors={"square": {"base_url": url}})

            refund = square.refund({"id": payment_id, "total_money": {"currency": "USD"}}, 1200)
        finally:
            sandbox.terminate()

    assert (refund.status, refund.amount_money.amount) == ("COMPLETED", 1200)
