"""Frozen store credit may have been spent already, so nothing is given on the strength of it."""

import pytest

from gateway.client import Client
from gateway.domain.errors import Conflict
from gateway.ledger import restores
from gateway.services import store_credit
from tests.helpers.api import OPERATOR, Api, data, error, part
from tests.helpers.checks import code
from tests.helpers.clock import eventually
from tests.helpers.console import sign_in, with_people, words
from tests.helpers.lifecycle import OPS, call, issue, logged


def mark_restored(gateway):
    ledger = gateway.runtime.context.ledger
    return gateway.run(ledger.write(lambda tx: restores.mark_restored(tx, gateway.clock())))


@pytest.mark.both_databases
@pytest.mark.parametrize(("unspent", "refund"), [(None, "paid"), (2999, "amount_too_large")])
def test_revoking_it_frees_nothing_until_it_is_released_as_unspent(gateway, unspent, refund):
    charge = gateway.stripe.add_charge(5000)
    credit = issue(gateway, 3000, payment_id=charge["id"], expires_in_days=1).credit
    gateway.clock.advance(days=2)
    eventually(lambda: logged(gateway, "credit_expired"))
    assert mark_restored(gateway) == 1

    revoked = call(gateway, store_credit.revoke, OPS, credit.id)

    assert (revoked.standing, gateway.reserved()) == ("revoked and frozen", 3000)
    assert code(gateway.refund(charge, 5000)) == "amount_too_large"
    assert (
        call(gateway, store_credit.release, OPS, credit.id, unspent=unspent).standing == "revoked"
    )
    assert code(gateway.refund(charge, 5000)) == refund


def test_it_stays_frozen_as_it_expires_and_only_frozen_credit_is_corrected(gateway, cli):
    old = issue(gateway, 3000, expires_in_days=1).credit
    assert "1 store credit" in cli("credit", "freeze").stdout
    new = issue(gateway, 500).credit
    gateway.clock.advance(days=2)
    eventually(lambda: logged(gateway, "credit_expired"))

    assert call(gateway, store_credit.get, OPS, old.id).standing == "expired and frozen"
    with pytest.raises(Conflict, match="not frozen"):
        call(gateway, store_credit.release, OPS, new.id, unspent=0)
    assert call(gateway, store_credit.release, OPS, old.id, unspent=0).status == "fully_redeemed"
    for usage in ([], [old.id, "--all"], ["--all", "--unspent", "1 USD"], [old.id, "--unspent=1"]):
        cli("credit", "release", *usage, exits=2)


def test_the_api_shows_it_refuses_it_and_releases_it(deployment):
    api, gateway = Api(deployment), deployment.start()
    path = f"/store-credit/{issue(gateway, 3000).credit.id}"
    first = data(api.post(f"{path}/redeem", by=OPERATOR, key="a", amount=1000))
    mark_restored(gateway)
    issue(gateway, 500)

    shown = part(data(api.get(path)), status="partially_redeemed", remainingAmount=2000)
    assert shown["frozenAt"]
    assert "cannot be used" in shown["customerMessage"]
    error(api.post(f"{path}/redeem", by=OPERATOR, key="b", amount=1), 409, "credit_frozen")
    again = data(api.post(f"{path}/redeem", by=OPERATOR, key="a", amount=1000))
    assert again["redemption"] == first["redemption"]

    with Client(gateway.url, gateway.keys[OPERATOR]) as operator:
        [frozen] = operator.list_store_credits(frozen=True)
        released = operator.release_store_credit(frozen.id, unspent=1500)
    assert (released.frozen_at, released.redeemed_amount) == (None, 1500)
    part(data(api.post(f"{path}/redeem", by=OPERATOR, key="b", amount=1500)), remainingAmount=0)


def test_the_console_shows_it_refuses_it_and_releases_it(deployment):
    gateway = with_people(deployment).start()
    credit = issue(gateway, 3000).credit
    mark_restored(gateway)
    operator, approver, path = sign_in(gateway, OPERATOR), sign_in(gateway), f"/credit/{credit.id}"

    for page in (path, "/credit?status=frozen", f"/refunds/{credit.request_id}"):
        assert '<span class="tag warn">Frozen</span>' in approver.get(page).text
    refused = operator.post(path, "redeem", amount="1", idempotency_key="a")
    assert (refused.status_code, "is frozen" in words(refused)) == (409, True)
    assert approver.post(path, "release", unspent="30").status_code == 403
    assert operator.post(path, "release", unspent="").status_code == 400
    operator.post(path, "release", unspent="12.50")

    assert "Redeemed 17.50 USD" in operator.read(path)
    assert "No store credit found" in operator.read("/credit", status="frozen")
