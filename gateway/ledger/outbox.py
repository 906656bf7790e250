"""Events to deliver, written in the transaction that caused them, and who subscribes to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from gateway.domain.events import Event
from gateway.domain.ids import new_id
from gateway.domain.time import from_millis, to_millis
from gateway.ledger.db import sql
from gateway.ledger.db.sql import Query, Row, Transaction

_SELECT = "SELECT * FROM deliveries JOIN events ON events.id = deliveries.event_id"
# The first half lets it use the index of failures.
_IS_DEAD = "last_error IS NOT NULL AND status = 'dead'"

SUBSCRIPTION_PREFIX = "whe"


class Status(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    # There was no longer any point, as for a notice of what has since been decided.
    SKIPPED = "skipped"
    DEAD = "dead"


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery:
    event: Event
    endpoint: str
    status: Status
    attempts: int
    due_at: datetime | None
    last_error: str | None


def enqueue(tx: Transaction, event: Event, endpoints: Sequence[str]) -> None:
    created_at = to_millis(event.created_at)
    # Ids made in one millisecond are in no order, so a request's events are numbered.
    tx.execute(
        """INSERT INTO events (id, type, request_id, created_at, body, ordinal) VALUES (
               ?, ?, ?, ?, ?,
               (SELECT COALESCE(MAX(ordinal), 0) + 1 FROM events WHERE request_id = ?)
           )""",
        [event.id, event.type, event.request_id, created_at, event.body, event.request_id],
    )
    rows = ", ".join(["(?, ?, 'pending', 0, ?)"] * len(endpoints))
    tx.execute(
        f"INSERT INTO deliveries (event_id, endpoint, status, attempts, due_at) VALUES {rows}",
        [value for endpoint in endpoints for value in (event.id, endpoint, created_at)],
    )


def claim(
    tx: Transaction, endpoint: str, limit: int, now: datetime, until: datetime
) -> list[Delivery]:
    """Take the oldest that are due, and count an attempt. Unless noted, they fall due `until`."""
    oldest = f"{_SELECT} WHERE endpoint = ? AND due_at <= ? ORDER BY due_at, ordinal LIMIT ?"
    due = tx.read(Query(oldest, [endpoint, to_millis(now), limit], sql.each(_delivery)))
    if ids := [delivery.event.id for delivery in due]:
        tx.execute(
            "UPDATE deliveries SET attempts = attempts + 1, due_at = ?"
            f" WHERE endpoint = ? AND event_id IN ({_marks(ids)})",
            [to_millis(until), endpoint, *ids],
        )
    return [replace(delivery, attempts=delivery.attempts + 1) for delivery in due]


def note(tx: Transaction, deliveries: Iterable[Delivery], claimed_until: datetime) -> None:
    """Those that were resent or claimed again meanwhile are left as they are."""
    alike: dict[tuple[str | int | None, ...], list[str]] = defaultdict(list)
    for one in deliveries:
        due_at = sql.millis_or_null(one.due_at)
        alike[one.status, one.attempts, due_at, one.last_error, one.endpoint].append(one.event.id)
    for values, ids in alike.items():
        tx.execute(
            "UPDATE deliveries SET status = ?, attempts = ?, due_at = ?, last_error = ?"
            f" WHERE endpoint = ? AND due_at = ? AND event_id IN ({_marks(ids)})",
            [*values, to_millis(claimed_until), *ids],
        )


def endpoints_due(now: datetime) -> Query[list[str]]:
    # It hops along the index from one endpoint to the next, so a backlog does not slow it.
    return Query(
        """WITH RECURSIVE waiting (name) AS (
               SELECT MIN(endpoint) FROM deliveries WHERE due_at IS NOT NULL
               UNION ALL
               SELECT (SELECT MIN(endpoint) FROM deliveries
                       WHERE due_at IS NOT NULL AND endpoint > waiting.name)
               FROM waiting WHERE name IS NOT NULL
           )
           SELECT name FROM waiting WHERE EXISTS
               (SELECT 1 FROM deliveries WHERE endpoint = waiting.name AND due_at <= ?)""",
        [to_millis(now)],
        sql.each(lambda row: str(row["name"])),
    )


@dataclass(frozen=True, slots=True)
class Horizon:
    """The latest that a delivery can be due. Only a clock that was ahead puts one beyond it."""

    unless_failed: datetime
    # After the first failed attempt, after the second, and so on. Later ones are as the last.
    after_failures: Sequence[datetime]

    def is_passed(self) -> tuple[str, list[int]]:
        """An SQL condition, and its parameters."""
        steps = " ".join(f"WHEN attempts <= {n} THEN ?" for n in range(1, len(self.after_failures)))
        condition = f"due_at > ? AND (last_error IS NULL OR due_at > CASE {steps} ELSE ? END)"
        return condition, [to_millis(at) for at in (self.unless_failed, *self.after_failures)]


def any_beyond(horizon: Horizon) -> Query[bool]:
    condition, params = horizon.is_passed()
    return Query(f"SELECT 1 FROM deliveries WHERE {condition} LIMIT 1", params, bool)


def bring_forward(tx: Transaction, horizon: Horizon, now: datetime) -> int:
    """Those beyond the horizon fall due now. Return how many."""
    condition, params = horizon.is_passed()
    statement = f"UPDATE deliveries SET due_at = ? WHERE {condition}"
    return tx.execute(statement, [to_millis(now), *params])


def spent(ended_before: datetime, dead_before: datetime, limit: int) -> Query[list[str]]:
    """Events that are old enough to be forgotten, and that nobody is still waiting for."""
    return Query(
        """SELECT id FROM events WHERE id < ? AND NOT EXISTS (
               SELECT 1 FROM deliveries WHERE event_id = events.id
               AND (status = 'pending' OR (status = 'dead' AND events.created_at >= ?))
           ) ORDER BY id LIMIT ?""",
        # Ids lead with the time.
        [new_id("evt", ended_before), to_millis(dead_before), limit],
        sql.each(lambda row: str(row["id"])),
    )


def forget(tx: Transaction, event_ids: Sequence[str]) -> None:
    """Except one that has just been resent."""
    marks = _marks(event_ids)
    tx.execute(
        f"DELETE FROM deliveries WHERE event_id IN ({marks}) AND status <> 'pending'", event_ids
    )
    tx.execute(
        f"DELETE FROM events WHERE id IN ({marks})"
        " AND NOT EXISTS (SELECT 1 FROM deliveries WHERE event_id = events.id)",
        event_ids,
    )


def of_request(request_id: str) -> Query[list[Delivery]]:
    statement = f"{_SELECT} WHERE request_id = ? ORDER BY ordinal, endpoint"
    return Query(statement, [request_id], sql.each(_delivery))


def failed(
    limit: int, *, endpoint: str | None = None, after: Delivery | None = None
) -> Query[list[Delivery]]:
    """Those given up on, and those still being retried. Newest first."""
    conditions, params = ["last_error IS NOT NULL"], []
    if endpoint:
        conditions.append("endpoint = ?")
        params.append(endpoint)
    if after:
        conditions.append("event_id <= ? AND (event_id < ? OR endpoint > ?)")
        params += [after.event.id, after.event.id, after.endpoint]
    return Query(
        f"{_SELECT} WHERE {' AND '.join(conditions)} ORDER BY event_id DESC, endpoint LIMIT ?",
        [*params, limit],
        sql.each(_delivery),
    )


def dead(limit: int) -> Query[list[Delivery]]:
    """Those given up on. Newest first."""
    return Query(
        f"{_SELECT} WHERE {_IS_DEAD} ORDER BY event_id DESC, endpoint LIMIT ?",
        [limit],
        sql.each(_delivery),
    )


def count_dead() -> Query[int]:
    statement = f"SELECT COUNT(*) AS n FROM deliveries WHERE {_IS_DEAD}"
    return Query(statement, (), lambda rows: int(rows[0]["n"]))


def abandon(tx: Transaction, endpoint: str) -> None:
    """The endpoint is gone for good, so nothing is owed to it."""
    tx.execute(
        "UPDATE deliveries SET status = 'skipped', due_at = NULL, last_error = NULL"
        " WHERE endpoint = ? AND due_at IS NOT NULL",
        [endpoint],
    )
    tx.execute(
        "UPDATE deliveries SET status = 'skipped', last_error = NULL"
        f" WHERE endpoint = ? AND {_IS_DEAD}",
        [endpoint],
    )


def of_event(event_id: str) -> Query[list[Delivery]]:
    return Query(f"{_SELECT} WHERE id = ? ORDER BY endpoint", [event_id], sql.each(_delivery))


def start_again(tx: Transaction, delivery: Delivery) -> None:
    """It takes its old place in the queue, so that events resent together arrive in order."""
    tx.execute(
        "UPDATE deliveries SET status = 'pending', attempts = 0, due_at = ?, last_error = NULL"
        " WHERE event_id = ? AND endpoint = ?",
        [to_millis(delivery.event.created_at), delivery.event.id, delivery.endpoint],
    )


def _marks(values: Sequence[str]) -> str:
    return ", ".join("?" * len(values))


def _delivery(row: Row) -> Delivery:
    created_at = from_millis(row["created_at"])
    return Delivery(
        event=Event(row["id"], row["type"], row["request_id"], created_at, row["body"]),
        endpoint=row["endpoint"],
        status=Status(row["status"]),
        attempts=row["attempts"],
        due_at=sql.time_or_none(row["due_at"]),
        last_error=row["last_error"],
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Subscription:
    """Without its secret, which only `target` reads."""

    id: str
    url: str
    events: tuple[str, ...]
    active: bool
    created_at: datetime
    created_by: str


def add_subscription(tx: Transaction, subscription: Subscription, secret: str) -> None:
    row: dict[str, str | int | None] = {
        "id": subscription.id,
        "url": subscription.url,
        "events": " ".join(subscription.events),
        "secret": secret,
        "is_active": int(subscription.active),
        "created_at": to_millis(subscription.created_at),
        "created_by": subscription.created_by,
    }
    sql.insert(tx, "subscriptions", row)


def delete_subscription(tx: Transaction, subscription_id: str) -> bool:
    return bool(tx.execute("DELETE FROM subscriptions WHERE id = ?", [subscription_id]))


def subscriptions() -> Query[list[Subscription]]:
    return Query("SELECT * FROM subscriptions ORDER BY id", (), sql.each(_subscription))


def subscription_target(subscription_id: str) -> Query[tuple[str, str] | None]:
    """Its URL and its secret."""
    return Query(
        "SELECT url, secret FROM subscriptions WHERE id = ?",
        [subscription_id],
        sql.first(lambda row: (row["url"], row["secret"])),
    )


def _subscription(row: Row) -> Subscription:
    return Subscription(
        id=row["id"],
        url=row["url"],
        events=tuple(row["events"].split()),
        active=bool(row["is_active"]),
        created_at=from_millis(row["created_at"]),
        created_by=row["created_by"],
    )
