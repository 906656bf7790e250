"""Works out a format 1 ledger's claims by replaying its journal, as if they had been taken then.

Where that ledger paid twice, both payments hold the claim. Like any released step this must go on
meaning the same, so it reads rows and JSON as format 1 has them, and none of the gateway's classes.
`pipeline/claims.py` explains the rules.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from gateway.ledger.db.sql import Params, Row
from gateway.support import progress

Run = Callable[[str, Params], Sequence[Row]]

_LIVE = ("held", "sending", "unknown", "pending", "succeeded")
# Only a request with a return, or on a payment where something ended unpaid, can have a claim.
_CANDIDATES = f"""
    SELECT id FROM requests
    WHERE parameters LIKE '%"return_id":"%' OR parameters LIKE '%"refund_id":"%'
    UNION SELECT request_id FROM journal WHERE kind = 'return_requested'
    UNION SELECT request_id FROM movements WHERE payment_id IN (
        SELECT payment_id FROM movements
        WHERE state NOT IN {_LIVE}
           OR id IN (SELECT subject FROM alerts WHERE kind = 'refund.reopened')
    )
"""
_MOVEMENTS = f"""
    SELECT m.id, m.request_id, m.payment_id, m.content_digest, m.kind, r.parameters, r.overrides
    FROM movements AS m JOIN requests AS r ON r.id = m.request_id WHERE r.id IN ({_CANDIDATES})
"""
_ENTRIES = f"""
    SELECT sequence, kind, request_id, detail FROM journal WHERE sequence IN (
        SELECT sequence FROM journal WHERE request_id IN ({_CANDIDATES})
        UNION SELECT sequence FROM journal WHERE kind = 'return_rejected'
    ) ORDER BY sequence
"""
_ADD_CLAIM = "INSERT INTO claims (movement_id, subject, is_inherited, in_force) VALUES (?, ?, ?, ?)"


@dataclass(eq=False)
class _Movement:
    row: Row
    is_live: bool = True
    unpaid_order: int | None = None
    lineage: "_Movement | None" = None
    # Each return's id, and whether it is inherited.
    returns: dict[str, bool] = field(default_factory=dict)
    # If it is the first of a lineage: the live movements that stand in for it.
    stand_ins: set["_Movement"] = field(default_factory=set)

    def inherit(self, *return_ids: str) -> None:
        self.returns = dict.fromkeys(return_ids, True) | self.returns


def fill(run: Run) -> None:
    progress.note("Upgrading the ledger: claims")
    for movement in _replayed(run):
        if movement.unpaid_order:
            statement = "UPDATE movements SET unpaid_order = ? WHERE id = ?"
            run(statement, [movement.unpaid_order, movement.row["id"]])
        lineage = {movement.lineage.row["id"]: False} if movement.lineage else {}
        for subject, is_inherited in (lineage | movement.returns).items():
            claim = [movement.row["id"], subject, int(is_inherited), int(movement.is_live)]
            run(_ADD_CLAIM, claim)


def _replayed(run: Run) -> Iterator[_Movement]:
    rows = {row["id"]: row for row in run(_MOVEMENTS, ())}
    replay = _Replay(
        {r["rma_number"]: r["id"] for r in run("SELECT id, rma_number FROM returns", ())}
    )
    for entry in run(_ENTRIES, ()):
        detail = json.loads(entry["detail"])
        if entry["kind"] == "return_requested":
            replay.open_return(entry["request_id"], detail["return"])
        elif entry["kind"] == "return_rejected":
            replay.rejected.add(detail["return"])
        for seen in detail.get("movements", ()):
            replay.note_state(rows[seen["id"]], seen["state"] in _LIVE, entry["sequence"])
    return (movement for legs in replay.legs.values() for movement in legs.values())


class _Replay:
    def __init__(self, return_ids_by_number: dict[str, str]) -> None:
        self._by_number = return_ids_by_number
        self.rejected: set[str] = set()
        # By request, and then by payment.
        self.legs: dict[str, dict[str, _Movement]] = defaultdict(dict)
        # By payment and content, in the order that they ended.
        self._unpaid: dict[tuple[str, str], list[_Movement]] = defaultdict(list)

    def open_return(self, request_id: str, return_id: str) -> None:
        for leg in self.legs[request_id].values():
            leg.returns[return_id] = False
            lineage = leg.lineage or leg
            for heir in (lineage, *lineage.stand_ins):
                heir.inherit(return_id)

    def note_state(self, row: Row, is_live: bool, sequence: int) -> None:
        legs, payment_id = self.legs[row["request_id"]], row["payment_id"]
        movement = legs[payment_id] = legs.get(payment_id) or self._arriving(row)
        if movement.is_live and not is_live:
            movement.unpaid_order = sequence
            self._unpaid[payment_id, row["content_digest"]].append(movement)
        movement.is_live = is_live
        if lineage := movement.lineage:
            lineage.stand_ins = (
                lineage.stand_ins | {movement} if is_live else lineage.stand_ins - {movement}
            )

    def _arriving(self, row: Row) -> _Movement:
        request = json.loads(row["parameters"])
        return_id, terms = request.get("return_id"), request.get("credit") or {}
        own = [self._by_number.get(return_id.upper(), return_id)] if return_id else []
        movement = _Movement(row, returns=dict.fromkeys(own, False))
        converts = terms.get("credit_type") == "refund_conversion" and terms.get("refund_id")
        if named := row["overrides"] or converts:
            unpaid = self.legs[named].get(row["payment_id"])
        else:
            identical = self._unpaid[row["payment_id"], row["content_digest"]]
            unpaid = next((one for one in reversed(identical) if not one.is_live), None)
        if unpaid is None:
            return movement

        lineage = unpaid.lineage or unpaid
        owed = [one for one, is_inherited in unpaid.returns.items() if not is_inherited]
        owed = owed or list(lineage.returns)
        if not named:
            holders = (one for one in (lineage, *lineage.stand_ins) if one.is_live)
            is_for_other_goods = own and own[0] not in owed and set(owed) - self.rejected
            if is_for_other_goods or any(_is_as_asked(holder.row, row) for holder in holders):
                return movement
        movement.lineage = lineage
        movement.inherit(*(owed if named or not own else ()))
        lineage.inherit(*own)
        return movement


def _is_as_asked(holder: Row, asked: Row) -> bool:
    is_alike = holder["content_digest"] == asked["content_digest"]
    return bool(holder["kind"] == asked["kind"] and (is_alike or asked["kind"] != "store_credit"))
