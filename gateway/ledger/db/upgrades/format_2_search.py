"""Writes the search entries of a format 1 ledger, oldest first, a thousand at a time.

They are spelt by the code that spells new ones, since one search has to find both. Of an outside
refund's payer that format has only keyed hashes, and so it has of a return's with no refund.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from gateway.domain.money import Money
from gateway.domain.search_terms import RETURN, Entry
from gateway.domain.states import State
from gateway.ledger import formats
from gateway.ledger.db.sql import Params, Row
from gateway.ledger.db.upgrades.format_2 import Run
from gateway.support import progress

_PER_READ = 1000
_PER_INSERT = 500
_NO_END = 2**62
# No parameter is null, or PostgreSQL would plan and keep a statement for each pattern of them.
_VALUES = f"(?, ?, ?, NULLIF(?, {_NO_END}), ?, ?, ?, NULLIF(?, ''), NULLIF(?, ''), NULLIF(?, ''))"

_PAYMENTS = "SELECT payments FROM decisions WHERE request_id = {} ORDER BY number DESC LIMIT 1"
# An erasure left no mark on outside refunds, so they go by the payer's requests.
_MOVEMENTS = f"""
    SELECT m.id, m.request_id, m.kind, m.agent_id, m.processor_id, m.payment_id, m.payment_alias,
           m.payer_key, m.email_key, m.asked_amount, m.amount, m.currency, m.created_at,
           m.state,
           (SELECT parameters FROM requests WHERE id = m.request_id) AS parameters,
           ({_PAYMENTS.format("m.request_id")}) AS payments,
           CASE WHEN m.request_id IS NULL THEN (
               SELECT MAX((SELECT erased_at FROM requests WHERE id = theirs.request_id))
               FROM (SELECT request_id FROM movements WHERE payer_key = m.payer_key LIMIT 100)
               AS theirs
           ) ELSE (SELECT erased_at FROM requests WHERE id = m.request_id) END AS erased_at
    FROM movements AS m
    WHERE m.created_at > ? AND m.created_at <= ? AND m.leg = 0
      AND (m.request_id IS NOT NULL OR m.processor_refund_id IS NOT NULL)
    ORDER BY m.created_at
"""
_LEGS = "SELECT asked_amount, amount, state FROM movements WHERE request_id = ?"
_A_REQUEST_ON_IT = """COALESCE(r.request_id, (
    SELECT MAX(request_id || '') FROM movements WHERE payment_id = r.payment_id
))"""
_RETURNS = f"""
    SELECT r.*, ({_PAYMENTS.format(_A_REQUEST_ON_IT)}) AS payments
    FROM returns AS r WHERE r.id > ? ORDER BY r.id LIMIT {_PER_READ}
"""
_ABOUT_HOW_MANY = "SELECT (SELECT COUNT(*) FROM movements) + COUNT(*) AS total FROM returns"


def fill(run: Run) -> None:
    entries = chain(_of_movements(run), _of_returns(run))
    total = run(_ABOUT_HOW_MANY, ())[0]["total"]
    numbered = enumerate(progress.through("Upgrading the ledger: search", entries, total))
    while rows := list(islice(numbered, _PER_INSERT)):
        run(
            f"""INSERT INTO search_entries (
                    number, subject, created_at, ages_from,
                    kept, names, terms, name, contact, order_number
                ) VALUES {", ".join([_VALUES] * len(rows))}""",
            ["" if value is None else value for number, row in rows for value in (number, *row)],
        )
    progress.note("Upgrading the ledger: saving")


def _of_movements(run: Run) -> Iterator[Params]:
    start = -_NO_END
    while start < _NO_END:
        further = "SELECT created_at FROM movements WHERE created_at > ? ORDER BY created_at"
        ends = run(f"{further} LIMIT 1 OFFSET {_PER_READ}", [start])
        end = ends[0]["created_at"] if ends else _NO_END
        for row in run(_MOVEMENTS, [start, end]):
            entry = _of_request(run, row) if row["request_id"] else _of_outside_refund(row)
            ages_from = row["created_at"] if entry.terms and not row["request_id"] else _NO_END
            yield [row["request_id"] or row["id"], row["created_at"], ages_from, *entry.columns()]
        start = end


def _of_request(run: Run, row: Row) -> Entry:
    entry, legs = Entry(), [row]
    entry.add_origin(row["kind"], row["agent_id"], row["processor_id"])
    # One row that cannot be read must not keep the gateway from starting.
    with suppress(ValueError):
        payments = formats.PAYMENTS.load(row["payments"] or "")
        entry.add_request(formats.REQUEST.load(row["parameters"]), payments, None)
        if payments[0].basis == "customer":
            entry.add_keys(row["payer_key"])
        if len(payments) > 1:
            legs = list(run(_LEGS, [row["request_id"]]))
    sums = [sum(leg[column] for leg in legs) for column in ("asked_amount", "amount")]
    amounts = {*sums, *(leg["amount"] for leg in legs)}
    entry.add_amounts(*(Money(amount, row["currency"]) for amount in amounts))
    entry.add_states(*(State(leg["state"]) for leg in legs))
    return entry if row["erased_at"] is None else Entry(kept=entry.kept)


def _of_outside_refund(row: Row) -> Entry:
    entry = Entry()
    entry.add_origin(row["kind"], None, row["processor_id"])
    entry.add_amounts(Money(row["amount"], row["currency"]))
    entry.add_states(State(row["state"]))
    entry.add_ids(row["payment_id"], row["payment_alias"])
    if row["erased_at"] is None or row["erased_at"] < row["created_at"]:
        entry.add_keys(row["payer_key"], row["email_key"])
    return entry


def _of_returns(run: Run) -> Iterator[Params]:
    after = ""
    while rows := run(_RETURNS, [after]):
        for row in rows:
            yield [row["id"], row["created_at"], _NO_END, *_of_return(row).columns()]
        after = rows[-1]["id"]


def _of_return(row: Row) -> Entry:
    entry = Entry()
    entry.add_origin(RETURN, row["agent_id"], row["processor_id"])
    entry.add_ids(row["payment_id"], row["payment_alias"])
    entry.add_keys(row["payer_key"], row["email_key"])
    with suppress(ValueError):
        for payment in formats.PAYMENTS.load(row["payments"] or "[]"):
            if payment.id == row["payment_id"]:
                entry.add_payment(payment)
        details = formats.RETURN_DETAILS.load(row["details"])
        entry.add_address(details.customer_email)
        entry.add_metadata(details.metadata)
    return entry if row["erased_at"] is None else Entry(kept=entry.kept)
