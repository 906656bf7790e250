"""Agents' idempotency keys. They are per agent, and never expire.

Only a digest is kept, since a key may name a customer and can never be erased.
"""

from dataclasses import dataclass

from gateway.domain.ids import digest
from gateway.domain.requests import RefundRequest, Repeat
from gateway.ledger import formats, sql
from gateway.ledger.sql import Query, Transaction


@dataclass(frozen=True, slots=True)
class Binding:
    request_id: str
    parameters_digest: str
    answer: Repeat


def binding(request: RefundRequest) -> Query[Binding | None]:
    return Query(
        "SELECT * FROM idempotency_keys WHERE agent_id = ? AND idempotency_key = ?",
        [request.agent_id, digest(request.idempotency_key)],
        sql.first(lambda r: Binding(r["request_id"], r["parameters_digest"], Repeat(r["answer"]))),
        is_quick=True,
    )


def bind(
    tx: Transaction, request: RefundRequest, request_id: str, answer: Repeat = Repeat.REPLAY
) -> None:
    if request.idempotency_key is None:
        return
    tx.execute(
        """
        INSERT INTO idempotency_keys
            (agent_id, idempotency_key, parameters_digest, request_id, answer)
        VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (agent_id, idempotency_key) DO UPDATE
        SET request_id = excluded.request_id, answer = excluded.answer
        """,
        [
            request.agent_id,
            digest(request.idempotency_key),
            formats.parameters_digest(request),
            request_id,
            answer,
        ],
    )
