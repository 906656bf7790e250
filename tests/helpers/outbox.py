"""Short ways to see how deliveries stand."""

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
