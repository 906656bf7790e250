from hashlib import sha256

from gateway.ledger.migrations import MIGRATIONS

# One for each format version, in order.
RELEASED = ["d1ad420b622dd91c"]


def test_a_released_step_is_never_edited():
    """Ledgers in use have run it as it was. That includes adding a file to `schema/`."""
    assert [sha256(step.encode()).hexdigest()[:16] for step in MIGRATIONS] == RELEASED
