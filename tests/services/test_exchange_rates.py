"""Exchange rates: fetched, fixed and cached."""

from decimal import Decimal

import pytest

from gateway.services.rates import parse_ecb
from tests.helpers.checks import code, message
from tests.helpers.clock import eventually


def ecb_file(*days):
    cubes = "".join(
        f"<Cube time='{day}'>"
        + "".join(f"<Cube currency='{c}' rate='{r}'/>" for c, r in rates.items())
        + "</Cube>"
        for day, rates in days
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<gesmes:Envelope xmlns:gesmes="http://www.gesmes.org/xml/2002-08-01"'
        ' xmlns="http://www.ecb.int/vocabulary/2002-08-01/eurofxref">'
        f"<gesmes:subject>Reference rates</gesmes:subject><Cube>{cubes}</Cube></gesmes:Envelope>"
    ).encode()


@pytest.fixture
def ecb(deployment, receiver):
    receiver.body = ecb_file(("2026-06-15", {"USD": "1.25", "GBP": "0.80", "JPY": "125"}))
    deployment.configure(
        rates={"source": "ecb", "ecb_url": receiver.url, "usd_per_unit": {"EUR": None}}
    )
    return receiver


def usd_value(gateway, amount, currency):
    answer = gateway.refund(gateway.stripe.add_charge(amount, currency))
    return gateway.record(answer.headers["Gateway-Id"]).evaluation.decision.facts[
        "refund.amount_usd"
    ]


def test_ecb_rates_are_fetched_and_fixed_ones_win(ecb, gateway):
    eventually(lambda: "GBP" in gateway.runtime.context.rates.at(gateway.clock()).usd_per_unit)

    assert usd_value(gateway, 1000, "eur") == 12.5
    assert usd_value(gateway, 6400, "gbp") == 100
    assert usd_value(gateway, 1000, "jpy") == 6.5


def test_cached_rates_outlive_a_restart_and_an_outage_until_their_maximum_age(ecb, gateway):
    eventually(lambda: gateway.sql("SELECT * FROM exchange_rates"))
    ecb.status = 503
    gateway.start()

    gateway.clock.set("2026-06-21T23:59:59Z")
    assert code(gateway.refund(gateway.stripe.add_charge(1000, "gbp"))) == "paid"
    gateway.clock.advance(seconds=1)
    assert "no exchange rate for GBP" in message(
        gateway.refund(gateway.stripe.add_charge(1000, "gbp"))
    )

    ecb.status, ecb.body = 200, ecb_file(("2026-06-22", {"USD": "1.2", "GBP": "0.6"}))
    gateway.clock.advance(minutes=1)
    eventually(lambda: "GBP" in gateway.runtime.context.rates.at(gateway.clock()).usd_per_unit)
    assert usd_value(gateway, 1000, "gbp") == 20


def test_a_hanging_rates_server_delays_no_refund(ecb, deployment):
    ecb.answering.clear()
    gateway = deployment.start()
    eventually(lambda: ecb.received)

    assert code(gateway.refund(gateway.stripe.add_charge(1000))) == "paid"
    ecb.answering.set()


def test_fixed_rates_use_no_network(ecb, deployment):
    gateway = deployment.start(rates={"source": "fixed"})

    assert usd_value(gateway, 1000, "gbp") is None
    assert ecb.received == []


def test_the_newest_day_of_a_history_file_is_read():
    daily = parse_ecb(ecb_file(("2026-06-12", {"USD": "1.1"}), ("2026-06-15", {"USD": "1.2"})))

    assert (str(daily.day), daily.per_euro) == ("2026-06-15", {"USD": Decimal("1.2")})


@pytest.mark.parametrize(
    "document",
    [
        b"",
        b"<html>Maintenance</html>",
        ecb_file(("2026-06-15", {"GBP": "0.8"})),
        *(
            ecb_file(("2026-06-15", {"USD": "1.1", "GBP": rate}))
            for rate in ("0", "-1", "NaN", "N/A")
        ),
    ],
)
def test_a_broken_rates_file_is_refused(document):
    with pytest.raises(ValueError, match="ECB"):
        parse_ecb(document)


def test_rates_fetched_by_a_clock_that_was_ahead_are_replaced(ecb, deployment):
    today = ecb.body
    ecb.body = ecb_file(("2027-06-15", {"USD": "2", "GBP": "0.80"}))
    deployment.clock.advance(days=365)
    gateway = deployment.start()
    rates = gateway.runtime.context.rates
    eventually(lambda: "GBP" in rates.at(gateway.clock()).usd_per_unit)

    ecb.body = today
    gateway.clock.advance(days=-365)

    eventually(lambda: rates.at(gateway.clock()).usd_per_unit["EUR"] == Decimal("1.25"))
