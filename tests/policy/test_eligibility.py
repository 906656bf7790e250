from dataclasses import replace

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.domain.decisions import Verdict
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.domain.requests import Item, Override
from gateway.policy.caps import Usage
from gateway.policy.eligibility import check_eligibility
from gateway.policy.judge import Policy, judge
from gateway.policy.packs import load_pack
from gateway.policy.terms import Terms
from gateway.support.tomlfile import FileError
from tests.helpers.cases import DAY, earlier, make_case
from tests.helpers.checks import code, details, message
from tests.helpers.clock import START

SHOP = {
    "return_window_days": 30,
    "conditions": "Unused.",
    "categories": {
        "electronics": {
            "return_window_days": 14,
            "restocking_fee_percent": 15,
            "conditions": "Boxed.",
        },
        "furniture": {"return_window_days": 90},
        "swimwear": {"exchange_only": True},
        "Last chance": {"final_sale": True},
    },
}


def terms(**changes):
    return Terms.model_validate(SHOP | changes)


def item(category=None, amount=None):
    return Item(sku="sku", category=category, amount=amount)


def sold_as(category):
    return {"metadata": {"category": category}}


def decide(cases, shop=None):
    policy = Policy(processors=frozenset(["stripe"]), eligibility=shop or terms())
    return judge(cases if isinstance(cases, list) else [cases], Usage(), policy)


def objections(case, shop=None):
    return [name.removeprefix("eligibility.") for name in decide(case, shop).enforced_ids]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"age_days": 30}, []),
        ({"age_days": 30.001}, ["window"]),
        ({"age_days": 35, "asked_at": START - 6 * DAY}, []),
        ({"age_days": 60, "payment": sold_as("furniture")}, []),
        ({"age_days": 60, "payment": sold_as("furniture"), "items": [item()]}, []),
        ({"age_days": 60, "payment": sold_as("furniture, books")}, ["window"]),
        ({"age_days": 60, "items": [item("furniture")]}, ["window"]),
        ({"age_days": 60, "request": sold_as("furniture")}, ["window"]),
        ({"age_days": 15, "items": [item("Electronics")]}, ["window"]),
        ({"payment": sold_as("LAST_CHANCE")}, ["final-sale"]),
        ({"payment": sold_as("last-chance"), "items": [item("furniture")]}, ["final-sale"]),
        ({"payment": sold_as("last chance"), "kind": Kind.STORE_CREDIT}, ["final-sale"]),
        ({"payment": sold_as("swimwear")}, ["exchange-only"]),
        ({"payment": sold_as("swimwear"), "kind": Kind.CREDIT_NOTE}, ["exchange-only"]),
        ({"payment": sold_as("swimwear"), "kind": Kind.STORE_CREDIT}, []),
        ({"payment": sold_as("electronics"), "amount": 8500}, []),
        ({"payment": sold_as("electronics"), "amount": 8501}, ["restocking-fee"]),
        (
            {"payment": sold_as("electronics"), "amount": 501, "on_payment": [earlier(8000)]},
            ["restocking-fee"],
        ),
        ({"items": [item("electronics", 4000)], "amount": 3400}, []),
        ({"items": [item("electronics", 4000)], "amount": 3401}, ["restocking-fee"]),
        ({"items": [item("electronics")], "amount": 8501}, ["restocking-fee"]),
        ({"items": [item("books", 4000)], "amount": 4500}, []),
        ({"items": [item("books", 4000), item("last chance")], "amount": 4000}, []),
        ({"items": [item("books", 4000), item("last chance")], "amount": 4001}, ["final-sale"]),
        ({"items": [item("books"), item("last chance")], "amount": 1}, ["final-sale"]),
    ],
)
def test_each_term_at_its_boundary(case, expected):
    assert objections(make_case(**case)) == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"elsewhere": [earlier(1), earlier(1, 31)]}, []),
        ({"elsewhere": [earlier(1)] * 2}, ["customer-count"]),
        ({"elsewhere": [earlier(10000, 90), earlier(1, 91)]}, []),
        ({"elsewhere": [earlier(10001, 90)]}, ["customer-amount"]),
        ({"elsewhere": [earlier(9500, currency="EUR")]}, ["customer-amount"]),
        ({"elsewhere": [earlier(1, currency="TWD")]}, ["customer-amount"]),
    ],
)
@pytest.mark.parametrize("basis", ["payment", "customer"])
def test_customer_limits(case, expected, basis):
    shop = terms(max_refunds_per_customer_30d=2, max_refunded_per_customer_90d="200 USD")
    case = make_case(payment={"basis": basis}, **case)
    assert objections(case, shop) == expected
    assert check_eligibility(case, shop).customer.limit_reached == bool(expected)


def test_credit_with_no_payment_has_no_window_fee_or_category():
    shop = terms(final_sale=True, restocking_fee_percent=50, require_category=True)
    case = make_case(captured=0, age_days=99, kind=Kind.STORE_CREDIT, payment={"basis": "customer"})
    assert decide(case, shop).verdict is Verdict.ALLOW


def test_a_required_category_cannot_come_from_the_caller():
    shop = terms(require_category=True)
    assert decide(make_case(items=[item("books")]), shop).verdict is Verdict.STEP_UP
    assert decide(make_case(payment=sold_as(" , ")), shop).verdict is Verdict.STEP_UP
    assert decide(make_case(payment=sold_as("books")), shop).verdict is Verdict.ALLOW


def test_a_split_is_held_to_its_items_as_a_whole_and_to_each_payments_terms():
    leg = make_case(2000, items=[item("electronics", 4000)], total=Money(4000, "USD"))
    assert objections([leg, leg]) == ["restocking-fee"]
    assert objections([make_case(), make_case(age_days=31)]) == ["window"]


def test_the_report_gives_each_line_and_what_can_be_had():
    items = [item("electronics", 3330), item("books", 1000), item("last chance", 2000)]
    found = check_eligibility(make_case(age_days=3.5, items=items, elsewhere=[earlier()]), terms())

    assert [(line.eligible, line.restocking_fee.minor) for line in found.items] == [
        (True, 500),
        (True, 0),
        (False, 0),
    ]
    assert found.items[2].reason == "An item was a final sale."
    amounts = (found.max_amount, found.restocking_fee, found.net_amount)
    assert (found.eligible, [amount.minor for amount in amounts]) == (True, [4330, 500, 3830])
    assert (found.deadline, found.days_remaining) == (START + 10.5 * DAY, 11)
    assert found.terms.conditions == ("Unused.", "Boxed.")
    assert (found.customer.refunds_30d, str(found.customer.refunded_90d)) == (1, "10.00 USD")


def test_without_terms_whatever_is_left_is_eligible():
    found = check_eligibility(make_case(100, age_days=999, on_payment=[earlier(4000)]), None)
    assert (found.eligible, found.net_amount.minor, found.deadline) == (True, 6000, None)
    assert not check_eligibility(make_case(0, on_payment=[earlier(10000)]), None).eligible


def test_observed_terms_are_recorded_and_change_nothing():
    case, shop = make_case(age_days=31), terms(mode="observe")
    decision = decide(case, shop)
    assert decision.verdict is Verdict.ALLOW
    assert [(match.id, match.enforced) for match in decision.matches] == [
        ("eligibility.window", False)
    ]
    assert check_eligibility(case, shop).eligible


def test_terms_can_hold_instead_and_a_denial_can_be_overridden():
    assert decide(make_case(age_days=31), terms(action="step_up")).verdict is Verdict.STEP_UP
    override = Override(request_id="ref_1", rules=("eligibility.window",))
    assert decide(make_case(age_days=31, request={"override": override})).verdict is Verdict.STEP_UP


NAMES = st.sampled_from(["a", "b", "c", "A, b", "unlisted", ""])
SETTINGS = {
    "return_window_days": st.integers(1, 60),
    "restocking_fee_percent": st.sampled_from([0, 5, 33.3, 100]),
    "exchange_only": st.booleans(),
    "final_sale": st.sampled_from([False, False, True]),
}
ANY_TERMS = st.fixed_dictionaries(
    {
        "categories": st.dictionaries(
            st.sampled_from("abc"), st.fixed_dictionaries({}, optional=SETTINGS)
        )
    },
    optional=SETTINGS
    | {"require_category": st.booleans(), "action": st.sampled_from(["deny", "step_up"])},
).map(Terms.model_validate)
ANY_CASE = st.builds(
    make_case,
    amount=st.sampled_from([1, 3000, 4500, 5500, 6000]),
    age_days=st.integers(0, 70),
    kind=st.sampled_from(Kind),
    on_payment=st.sampled_from([[], [earlier(4000)]]),
    payment=NAMES.map(sold_as),
    items=st.lists(
        st.builds(item, st.none() | NAMES, st.none() | st.integers(-100, 30000)),
        min_size=1,
        max_size=4,
    ),
)


@settings(max_examples=400)
@given(ANY_TERMS, ANY_CASE)
def test_no_items_get_a_kinder_verdict_or_more_money_than_none(shop, case):
    silent = replace(case, request=replace(case.request, items=()))
    severity = list(Verdict).index

    assert severity(decide(case, shop).verdict) >= severity(decide(silent, shop).verdict)
    with_items, without = check_eligibility(case, shop), check_eligibility(silent, shop)
    assert with_items.net_amount.minor <= without.net_amount.minor


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("return_window = 30", "unknown key; did you mean `return_window_days`?"),
        ('return_window_days = "30d"', "return_window_days: must be a whole number"),
        ("return_window_days = 0", "must be greater than or equal to 1"),
        ("restocking_fee_percent = 0.15", 'ambiguous: write 15 or "0.15%"'),
        ("restocking_fee_percent = 101", "from 0 to 100"),
        ("max_refunded_per_customer_90d = 1000", 'like "1000 USD"'),
        ("categories = { Toys = {}, toys = {} }", "are the same category"),
        ('categories = { "toys, games" = {} }', "with no comma"),
        ('categories.toys.mode = "observe"', "categories.toys.mode: unknown key"),
    ],
)
def test_bad_terms_are_explained(tmp_path, table, problem):
    (path := tmp_path / "terms.toml").write_text(f'id = "terms"\n[eligibility]\n{table}')
    with pytest.raises(FileError) as error:
        load_pack(path)
    assert problem in str(error.value)


@pytest.fixture
def shop(deployment):
    (deployment.directory / "terms.toml").write_text(
        tomli_w.dumps({"id": "terms", "eligibility": SHOP})
    )
    return deployment.start(agent={"packs": ["rules.toml", "terms.toml"]})


def test_the_terms_bind_a_stripe_client_that_never_asked_about_them(shop):
    charge = shop.stripe.add_charge(8000, metadata={"category": "electronics"})

    answer = shop.refund(charge, metadata={"category": "books"})

    assert details(answer)["rules"] == ["eligibility.restocking-fee"]
    assert "the most that can be given back is 68.00 USD" in message(answer)
    assert code(shop.refund(charge, 6800)) == "paid"
    assert shop.paid() == [6800]


def test_the_window_does_not_close_on_a_refund_that_waits_for_approval(shop):
    bought = int((shop.clock() - 29 * DAY).timestamp())
    held = shop.hold(shop.stripe.add_charge(20000, created=bought))
    shop.clock.advance(days=2)

    shop.approve(held)

    assert shop.paid() == [20000]
    assert code(shop.refund(shop.stripe.add_charge(500, created=bought))) == "refund_denied"
