"""Short ways to see how deliveries stand."""

from gateway.delivery.dispatcher import RETRY_WAITS
from tests.helpers.clock import eventually


def deliveries(gateway, endpoint):
    """Status, attempts and error of each, oldest first."""
    return gateway.sql(
        "SELECT status, attempts, last_error FROM deliveries JOIN events ON id = event_id"
        " WHERE endpoint = ? ORDER BY created_at, ordinal",
        endpoint,
    )


def drained(gateway):
    """Wait until nothing is left to deliver."""
    eventually(lambda: not gateway.sql("SELECT 1 FROM deliveries WHERE status = 'pending'"))


def use_up_attempts(gateway):
    """Take the one delivery, which is failing, straight to its last attempt and past it."""
    eventually(lambda: gateway.sql("SELECT 1 FROM deliveries WHERE last_error IS NOT NULL"))
    gateway.sql("UPDATE deliveries SET attempts = ?", len(RETRY_WAITS))
    gateway.clock.advance(minutes=4)
    eventually(lambda: gateway.sql("SELECT status FROM deliveries") == [("dead",)])
