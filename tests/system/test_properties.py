"""Whatever is typed: the form parser never fails, money is never misread, no link is forged."""

import re
from decimal import Decimal
from urllib.parse import quote, urlencode

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.domain.errors import InvalidRequest
from gateway.domain.money import Money, decimals
from gateway.services.links import make_link
from gateway.support.signing import Signer, encode, new_signing_key
from gateway.web.forms import parse_form
from tests.helpers.checks import details

pytestmark = pytest.mark.slow

TEXT = st.text(st.characters(codec="utf-8"), max_size=12)

# Forms.

NUMBERS = st.integers(-5, 9000).map(str) | st.sampled_from(
    [
        "",
        "0",
        "007",
        "1e3",
        "1.0",
        "+5",
        " 5",
        "5\n",
        "1_0",
        "\u0665",
        "\u00b2",
        "9" * 13,
        "9" * 5000,
    ]
)
VALUES = NUMBERS | TEXT | st.sampled_from(["true", "usd", "duplicate", "custom_line_item", "a@b.c"])
NAMES = st.sampled_from(
    [
        *("currency", "reason", "instructions_email", "reverse_transfer", "payment_intent"),
        *("memo", "description", "refund_amount", "credit_amount", "effective_at", "expand[]"),
        *("lines[0][type]", "lines[0][unit_amount]", "lines[7][quantity]", "lines[N][amount]"),
        *("amount", "amount[]", "metadata", "metadata[]", "metadata[a][b]"),
    ]
) | TEXT.map("metadata[{}]".format)
EXTRAS = st.lists(st.tuples(NAMES, VALUES), max_size=3)


@given(st.dictionaries(TEXT.map("metadata[{}]".format), TEXT, max_size=4))
def test_a_form_is_read_as_it_was_written_or_refused(fields):
    is_plain = not any(
        re.search(r"[\[\]\0]", name[9:-1]) or "\0" in fields[name] for name in fields
    )
    try:
        read = parse_form(urlencode(fields).encode())
    except InvalidRequest:
        assert not is_plain
    else:
        assert read == list(fields.items())


def test_a_refund_is_for_the_amount_as_typed_or_is_not_made(gateway):
    @settings(max_examples=150)
    @given(NUMBERS, EXTRAS, st.booleans())
    @example("1234", [("metadata[a&amount]", "1&amount=9")], False)
    def ask(amount, extras, extras_in_query):
        charge = gateway.stripe.add_charge(8000)
        own = [("charge", charge["id"]), ("amount", amount)]
        query, body = (extras, own) if extras_in_query else ([], own + extras)

        answer = gateway.call("POST", f"/v1/refunds?{urlencode(query)}", content=urlencode(body))

        if answer.is_success:
            assert [str(paid) for paid in gateway.paid(charge)] == [amount]
        else:
            assert answer.status_code in (400, 404), answer.text
            assert (details(answer)["money_moved"], gateway.paid(charge)) == ("no", [])

    ask()
    assert len(gateway.paid()) > 5


@pytest.mark.parametrize("route", ["credit note", "balance credit"])
def test_no_form_for_credit_gets_a_server_error(gateway, route):
    sandbox = gateway.stripe

    @settings(max_examples=80)
    @given(NUMBERS, EXTRAS)
    @example("500", [])
    def ask(amount, extras):
        customer = sandbox.add_customer()
        if route == "credit note":
            invoice = sandbox.add_invoice(customer, 8000, status="open")
            path, own = "/v1/credit_notes", [("invoice", invoice["id"]), ("amount", amount)]
        else:
            path = f"/v1/customers/{customer['id']}/balance_transactions"
            own = [("currency", "usd"), ("amount", f"-{amount}")]

        answer = gateway.call("POST", path, content=urlencode(own + extras))

        assert answer.status_code in (200, 400, 403, 404), answer.text

    ask()
    assert sandbox.credit_notes() or sandbox.customer_balance_transactions()


# Money.

CURRENCIES = st.sampled_from(["USD", "JPY", "KWD"])


@settings(max_examples=500)
@given(st.text("0019.,- e\u00a0\u0665", max_size=12) | TEXT, CURRENCIES)
@example("1,000.5", "USD")
def test_money_is_refused_or_is_exactly_the_number_written(number, currency):
    try:
        money = Money.parse(f"{number} {currency}")
    except ValueError:
        return

    assert (money.major, money.currency) == (Decimal(re.sub(r"[,\s]", "", number)), currency)


@given(
    st.integers(0, 10**14),
    CURRENCIES,
    st.sampled_from(["", ",", " ", "\u202f"]),
    st.sampled_from(["{0} {1}", "{1} {0}", "{0}{1}", " {1}\t{0}\r\n"]),
    st.sampled_from([str.upper, str.lower]),
)
def test_money_is_the_same_however_it_is_laid_out(minor, currency, separator, layout, case):
    major = Decimal(minor).scaleb(-decimals(currency))
    number = f"{major:,f}".replace(",", separator)

    assert Money.parse(layout.format(number, case(currency))) == Money(minor, currency)


@given(st.integers(0, 10**9), st.integers(0, 99), CURRENCIES)
def test_a_decimal_comma_is_never_taken_for_thousands(whole, cents, currency):
    with pytest.raises(ValueError, match="a point for decimals"):
        Money.parse(f"{whole},{cents:02} {currency}")


# Links.


def test_no_link_can_be_put_together_from_genuine_ones(gateway):
    holds = [gateway.hold(gateway.stripe.add_charge(50000), 20000) for _ in range(2)]
    gateway.clock.advance(seconds=1)
    holds.append(gateway.hold(gateway.stripe.add_charge(50000), 20000))
    links = [gateway.link(held, name) for held in holds for name in ("finance", "owner")]
    config, stranger = gateway.runtime.context.config, Signer.parse(new_signing_key())
    foreign = make_link(config, stranger, gateway.record(holds[0]), "finance")
    tokens = [link.rpartition("/")[2].split(".") for link in (*links, foreign)]
    genuine = tokens[:-1]
    made_up = (
        TEXT,
        TEXT,
        st.binary(min_size=64, max_size=64).map(encode),
        st.integers(0, 10**15).map(str),
    )

    @settings(max_examples=250)
    @given(st.data())
    def forge(data):
        parts = list(data.draw(st.sampled_from(tokens)))
        for n in data.draw(st.sets(st.integers(0, 3), max_size=2)):
            parts[n] = data.draw(st.sampled_from([token[n] for token in tokens]) | made_up[n])
        path = f"/approve/{quote('.'.join(parts), safe='')}"

        if parts in genuine:
            assert gateway.http.get(path).status_code == 200
        else:
            assert gateway.http.post(path, data={"decision": "approve"}).status_code == 404

    forge()
    assert (gateway.states(), gateway.writes()) == (["held"] * 3, [])
