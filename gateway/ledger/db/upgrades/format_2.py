"""Works out the claims of a format 1 ledger, as if they had been taken as its requests arrived.

Where that ledger paid twice, both payments hold the claim. Like any released step this must go on
meaning the same, so it reads rows and JSON as format 1 has them, and none of the gateway's classes.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from gateway.ledger.db.sql import Params, Row

_LIVE = "('held', 'sending', 'unknown', 'pending', 'succeeded')"
# Only a movement with a return, or on a payment where something ended unpaid, can have a claim.
_CANDIDATES = f"""
    SELECT m.id, m.request_id, m.payment_id, m.content_digest, m.kind, r.parameters, r.overrides,
           CASE WHEN m.state IN {_LIVE} THEN 1 ELSE 0 END AS is_live
    FROM movements AS m JOIN requests AS r ON r.id = m.request_id
    WHERE r.parameters LIKE '%"return_id":"%' OR r.parameters LIKE '%"refund_id":"%'
       OR r.overrides IS NOT NULL
       OR r.id IN (SELECT request_id FROM returns)
       OR m.payment_id IN (SELECT payment_id FROM movements WHERE state NOT IN {_LIVE})
    ORDER BY (SELECT MIN(sequence) FROM journal WHERE request_id = m.request_id), m.leg
"""
_RETURNS = "SELECT id, rma_number, request_id FROM returns"


def fill(run: Callable[[str, Params], Sequence[Row]]) -> None:
    for claim in _claims(run(_CANDIDATES, ()), run(_RETURNS, ())):
        run("INSERT INTO claims (subject, movement_id) VALUES (?, ?)", claim)


def _claims(movements: Sequence[Row], all_returns: Sequence[Row]) -> Iterator[tuple[str, str]]:
    opened_for, by_number = defaultdict(set), {rma["rma_number"]: rma["id"] for rma in all_returns}
    for rma in all_returns:
        opened_for[rma["request_id"]].add(rma["id"])
    # By request and payment, and by payment and content: the first of its line, and its returns.
    legs: dict[tuple[str, str], tuple[str, set[str]]] = {}
    latest_unpaid: dict[tuple[str, str], tuple[str, set[str]]] = {}
    paid_as: dict[str, set[str]] = defaultdict(set)

    for row in movements:
        request, payment_id = json.loads(row["parameters"]), row["payment_id"]
        return_id, terms = request.get("return_id"), request.get("credit") or {}
        return_id = return_id and by_number.get(return_id.upper(), return_id)
        returns = opened_for[row["request_id"]] | ({return_id} if return_id else set())
        converts = terms.get("credit_type") == "refund_conversion" and terms.get("refund_id")
        first, content = row["id"], (payment_id, row["content_digest"])
        if named := row["overrides"] or converts:
            # If it has been paid after all, it may be no candidate.
            first, inherited = legs.get((named, payment_id), (named, set()))
            returns |= inherited
        elif content in latest_unpaid:
            subject, its_returns = latest_unpaid[content]
            is_another_returns = its_returns and return_id not in (None, *its_returns)
            if not is_another_returns and row["kind"] not in paid_as[subject]:
                first = subject
                returns |= set() if return_id else its_returns

        legs[row["request_id"], payment_id] = (first, returns)
        if row["is_live"]:
            paid_as[first].add(row["kind"])
        else:
            latest_unpaid[content] = (first, returns)
        yield from ((subject, row["id"]) for subject in sorted({first, *returns} - {row["id"]}))
