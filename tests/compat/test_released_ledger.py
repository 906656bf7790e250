"""A ledger that a release wrote must go on meaning what it meant.

Stored JSON and digests follow the names and order of fields in the code, so a rename can misread
a ledger and a new field can void its links and keys. If a test here fails, fix the code or add a
migration. Never write a `format_*` directory again: ledgers like it are in use.

| File | Holds |
|---|---|
| `ledger.sql` | A SQLite ledger with its schema, as a crash in the middle of a send left it |
| `postgresql.sql` | What that format adds on PostgreSQL, where the same rows are loaded |
| `setup.json` | The config, the time, the open links, and the steps that refill the sandboxes |
| `requests.json` | Each request with its key, and the release's answers when it was repeated |
| `shown.json` | What the release's commands and API showed |
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gateway.ledger import formats
from tests.compat.released import read_json, restored
from tests.helpers.api import OPERATOR, data, error, part
from tests.helpers.clock import eventually
from tests.helpers.ledgers import EACH_DATABASE

FORMATS = sorted(Path(__file__).parent.glob("format_*"))
CODECS = {
    ("requests", "parameters"): formats.REQUEST,
    ("movements", "processor_call"): formats.CALL,
    ("movements", "processor_reply"): formats.REPLY,
    ("decisions", "matches"): formats.MATCHES,
    ("decisions", "facts"): formats.FACTS,
    ("decisions", "payments"): formats.PAYMENTS,
    ("approvals", "votes"): formats.VOTES,
    ("approvals", "asked"): formats.NAMES,
    ("approvals", "escalated_to"): formats.NAMES,
    ("returns", "details"): formats.RETURN_DETAILS,
}


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def source(request):
    return request.param


@pytest.fixture(params=EACH_DATABASE)
def shop(request, source, tmp_path):
    with restored(source, tmp_path, request.param) as shop:
        yield shop


def losses(old, new, at=""):
    """Where `new` lacks or changes something of `old`. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from losses(value, new[name], f"{at}.{name}")
            else:
                yield f"{at}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{at}[{index}]")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"{at} was {old!r}, and is {new!r}"


def assert_kept(old, new, at=""):
    found = list(losses(old, new, at))
    assert not found, "\n".join(found[:20])


def with_other_parameters(request):
    body = request["body"]
    if request["via"] == "square":
        change = {"reason": "Another"}
    elif "reference" in body:
        change = {"reference": "another"}
    elif "items" in body:
        change = {"items": [item | {"quantity": 9} for item in body["items"]]}
    else:
        change = {"metadata": {"ticket": "another"}}
    return request | {"body": body | change}


def as_pending(answer):
    """The release told a repeat of a refund that was still pending that it had been paid."""
    text = json.dumps(answer).replace("already paid", "already accepted")
    untrue, true = "so the customer has been refunded", "and the processor is still completing it"
    return json.loads(text.replace(untrue, true))


def assert_verifies(shop):
    part(shop.print_json(["ledger verify"])["ledger verify"], ok=True, problems=[])


def test_it_verifies_and_shows_what_the_release_showed(shop, source):
    shown = read_json(source / "shown.json")

    # Verifying never migrates, so it comes after the commands that do.
    commands = sorted(shown["commands"], key=lambda command: command == "ledger verify")
    assert_kept(shown["commands"], shop.print_json(commands))
    shop.start()
    assert_kept(shown["api"], {path: shop.view(path) for path in shown["api"]})


def test_it_is_verified_and_backed_up_without_being_migrated(shop, source, cli, tmp_path):
    version = int(source.name.removeprefix("format_"))
    copy, gateway = tmp_path / "copy.db", shop.gateway

    live = json.loads(cli("ledger", "verify", "--json").stdout)
    cli("ledger", "backup", copy)
    written = copy.read_bytes()

    assert json.loads(cli("ledger", "verify", "--json", "--file", copy).stdout) == live
    assert copy.read_bytes() == written
    asked = "SELECT version FROM ledger_format" if gateway.store.url else "PRAGMA user_version"
    assert gateway.sql(asked) == [(version,)]
    with closing(sqlite3.connect(copy)) as backup:
        assert backup.execute("PRAGMA user_version").fetchall() == [(version,)]


def test_stored_json_survives_being_read_and_written(shop):
    shop.start()

    for (table, column), codec in CODECS.items():
        stored = shop.gateway.sql(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL")
        assert stored
        for (text,) in stored:
            again = codec.dump(codec.load(text))
            assert_kept(json.loads(text), json.loads(again), f"{table}.{column}")


def test_repeats_are_known_by_their_keys_and_by_their_content(shop, source):
    requests = read_json(source / "requests.json")
    shop.start()

    for request in requests:
        key = request["key"]
        assert_kept(request["answer"], shop.ask(request), key)
        body = shop.ask(with_other_parameters(request))["body"]
        code = (body.get("error") or body.get("errors", [{}])[0]).get("code")
        conflict = (
            "IDEMPOTENCY_KEY_REUSED" if request["via"] == "square" else "idempotency_conflict"
        )
        assert code == conflict, (key, body)
    for request in requests:
        if answer := request.get("answer_to_new_key"):
            key = f"new-{request['key']}"
            answer = as_pending(answer) if request["key"] in ("pending", "square") else answer
            assert_kept(answer, shop.ask(request | {"key": key}), key)

    assert shop.writes() == []


def test_what_was_left_open_can_be_finished(shop):
    gateway, api, ids, links = shop.gateway, shop.api, shop.setup["ids"], shop.setup["links"]
    shop.start()
    earlier = {refund["id"] for refund in gateway.stripe.refunds()}

    def paid():
        return {
            refund["metadata"]["gateway_refund"]: (refund["amount"], refund["currency"])
            for refund in gateway.stripe.refunds()
            if refund["id"] not in earlier
        }

    for link in links.values():
        assert gateway.http.post(link, data={"decision": "approve"}).status_code == 200
    # Stripe counts krónur in hundredths.
    expected = {ids["open-link"]: (2_000_000, "isk"), ids["one-vote"]: (60_000, "usd")}
    assert paid() == expected

    data(api.post(f"/returns/{ids['return']}/inspect", by=OPERATOR, passed=True))
    expected[ids["waits"]] = (4000, "usd")
    assert paid() == expected

    redeem = f"/store-credit/{ids['credit']}/redeem"
    error(api.post(redeem, by=OPERATOR, key="more", amount=2001), 409, "insufficient_credit")
    data(api.post(redeem, by=OPERATOR, key="the-rest", amount=2000))
    part(shop.view(f"/store-credit/{ids['credit']}")["data"], status="fully_redeemed")

    # The refund in doubt is sent again from its stored call, and the callback is tried again.
    gateway.clock.advance(seconds=10)
    eventually(lambda: shop.view(f"/refunds/{ids['unknown']}")["data"]["state"] == "succeeded")
    expected[ids["unknown"]] = (5000, "usd")
    eventually(lambda: ids["undelivered"] in [e["data"]["id"] for e in shop.receiver.events()])

    gateway.stop()
    assert paid() == expected
    assert len(shop.writes()) == len(expected)
    assert_verifies(shop)
