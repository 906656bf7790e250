import codecs

import pytest

from gateway.domain.decisions import Match, Verdict
from gateway.policy.packs import MAX_RULES, built_in_packs, find_pack, load_pack
from gateway.support.tomlfile import FileError

RULE = """
[[rules]]
id = "large"
when = "refund.amount_usd > 100"
action = "step_up"
message = "Große Beträge."
"""
PACK = 'id = "shop"\n' + RULE


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "shop.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_pack(path)

    return load


def test_support_refunds_has_exactly_its_four_rules():
    pack = load_pack(built_in_packs()["support-refunds"])
    assert [(rule.id, rule.when.source, rule.action) for rule in pack.rules] == [
        ("tpl-refund-amount-approval", "refund.amount_usd > 100", "step_up"),
        ("tpl-refund-customer-monthly-limit", "customer.refunds_this_month_utc >= 1", "deny"),
        ("tpl-refund-old-charge-approval", "payment.age_days > 30", "step_up"),
        ("tpl-refund-disputed-deny", "payment.disputed", "deny"),
    ]
    assert {(rule.mode, *rule.applies_to) for rule in pack.rules} == {("enforce", "refund")}


SAVED_AS = {
    "BOM": codecs.BOM_UTF8 + PACK.encode(),
    "UTF-16": PACK.encode("utf-16"),
    "CRLF": PACK.replace("\n", "\r\n"),
    "CR": PACK.replace("\n", "\r"),
    "upper case": PACK.replace("step_up", "STEP_UP"),
    "hyphen": PACK.replace("step_up", "Step-up"),
    "no-break space": PACK.replace("Große ", "Große\u00a0"),
    "wrapped": PACK.replace('"Große Beträge."', '"""\n  Große\n  Beträge.\n"""'),
    "no list": PACK + 'applies_to = "Refund"',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_pack_reads_the_same_however_it_was_saved(load, form):
    (rule,) = load(SAVED_AS[form]).rules
    assert rule.applies_to == ["refund"]
    assert rule.match({"refund.amount_usd": 100.0}) is None
    assert rule.match({"refund.amount_usd": 101.0}) == Match(
        "large", Verdict.STEP_UP, "Große Beträge."
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "amount_usd",
            "amount_uds",
            "rule `large`, when: `refund.amount_uds` is not a fact; "
            "did you mean `refund.amount_usd`?",
        ),
        ("> 100", "== '100'", "rule `large`, when: wrong type: `==` cannot be used on a number"),
        (" > 100", "", "rule `large`, when: must be true or false"),
        ('"refund.amount_usd > 100"', "true", "rule `large`, when: must be a condition in quotes"),
        ("amount_usd > 100", 'currency == "EUR"', "inside double quotes, use single ones"),
        ("step_up", "allow", "rule `large`, action: must be 'step_up' or 'deny'"),
        ("message", "mesage", "rule `large`, mesage: unknown key; did you mean `message`?"),
        ("action", 'mode = "off"\naction', "rule `large`, mode: must be 'enforce' or 'observe'"),
        ("action", "applies_to = []\naction", "rule `large`, applies_to: is empty"),
        ('id = "large"', "", "rule 1, id: this key is required"),
        ('"large"', '"gateway.cap.daily"', "belong to the built-in checks"),
        ('"large"', '"eligibility.window"', "belong to the built-in checks"),
        ("refund.amount_usd > 100", "risk.level == 'hihg'", "did you mean `high`?"),
        ("refund.amount_usd > 100", "risk.level >= 'high'", "use `risk.score`"),
        ("refund.amount_usd > 100", "risk.score > 0.5", "a whole number from 0 to 100"),
        ("refund.amount_usd > 100", "refund.kind == 'store-credit'", "mean `store_credit`?"),
        pytest.param(RULE, "", "needs [[rules]], [eligibility] or both", id="empty"),
        pytest.param(PACK, '[[cases]]\nname = "a"', "holds cases for `policy test`", id="cases"),
        ("[[rules]]", "[[rule]]", "rule: unknown key; did you mean `rules`?"),
        ("[[rules]]", "[rules]", "[[double-bracket]] heading"),
        pytest.param(RULE, RULE * 2, "two rules have the id `large`", id="repeated"),
        pytest.param(RULE, RULE * (MAX_RULES + 1), "limit of 1,000 entries", id="too many"),
    ],
)
def test_a_bad_pack_names_the_file_the_rule_and_the_fix(load, tmp_path, old, new, message):
    with pytest.raises(FileError) as error:
        load(PACK.replace(old, new))
    assert str(error.value).startswith(f"{tmp_path / 'shop.toml'}: ")
    assert message in str(error.value)


def test_a_rule_that_needs_an_unknown_fact_matches_and_names_it(load):
    match = load(PACK).rules[0].match({"refund.amount_usd": None})
    assert (match.enforced, match.unknown_facts) == (True, ("refund.amount_usd",))


def test_a_rule_that_fails_matches_and_says_why(load):
    (rule,) = load(PACK.replace("> 100", "/ 0 < 1")).rules
    assert rule.match({"refund.amount_usd": 1.0}).error == "division by zero"


def test_an_observed_rule_matches_without_being_enforced(load):
    (rule,) = load(PACK + 'mode = "observe"').rules
    assert rule.match({"refund.amount_usd": 101.0}).enforced is False


def test_a_pack_is_found_by_built_in_name_or_by_path(load, tmp_path):
    load(PACK)
    assert find_pack("Support-Refunds", tmp_path) == built_in_packs()["support-refunds"]
    assert find_pack("shop.toml", tmp_path) == tmp_path / "shop.toml"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("support_refunds", "not a built-in pack; did you mean `support-refunds`"),
        ("support-refunds.toml", "did you mean `support-refunds`"),
        ("packs/shop.toml", "there is no file .*shop.toml"),
    ],
)
def test_a_missing_pack_is_explained(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        find_pack(name, tmp_path)
