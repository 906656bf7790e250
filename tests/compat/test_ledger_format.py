from dataclasses import make_dataclass
from hashlib import sha256

import pytest

from gateway.ledger import formats
from gateway.ledger.db.migrations import MIGRATIONS

# One for each released format version, in order.
RELEASED = ["d1ad420b622dd91c"]


def test_a_released_step_is_never_edited():
    """Ledgers in use have run it as it was. That includes adding a file to `schema/`."""
    steps = MIGRATIONS[: len(RELEASED)]

    assert [sha256(step.encode()).hexdigest()[:16] for step in steps] == RELEASED


def test_a_stored_class_whose_fields_have_changed_is_refused():
    renamed = make_dataclass("Leg", ["processor_id", "is_iso"])

    with pytest.raises(TypeError, match=r"Leg is stored in the ledger.*is_iso"):
        formats.Codec(tuple[renamed, ...] | None)
