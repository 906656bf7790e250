"""The life of a movement of money."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal


class State(StrEnum):
    HELD = "held"
    SENDING = "sending"
    UNKNOWN = "unknown"
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    DENIED = "denied"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    FAILED = "failed"
    # Only of a split refund as a whole: some legs were paid, and the rest never will be.
    PARTIALLY_PAID = "partially_paid"

    @property
    def money_moved(self) -> Literal["yes", "no", "unknown"]:
        if self in PAID or self is State.PARTIALLY_PAID:
            return "yes"
        return "unknown" if self in IN_DOUBT else "no"


PAID = frozenset({State.PENDING, State.SUCCEEDED})
IN_DOUBT = frozenset({State.SENDING, State.UNKNOWN})

# Nobody knows yet how these end.
UNRESOLVED = IN_DOUBT | {State.HELD}
# These count towards caps.
RESERVED = IN_DOUBT | PAID
# These count towards the customer's history and the payment's remainder.
LIVE = RESERVED | {State.HELD}

_PROCESSOR_REPORTS = PAID | {State.FAILED, State.CANCELLED}

# Any state gives way to the processor showing that money moved, as it may after a restore.
NEXT_STATES: dict[State, frozenset[State]] = {
    State.HELD: _PROCESSOR_REPORTS | IN_DOUBT | {State.REJECTED, State.EXPIRED, State.DENIED},
    State.SENDING: _PROCESSOR_REPORTS | {State.UNKNOWN},
    State.UNKNOWN: _PROCESSOR_REPORTS,
    State.PENDING: _PROCESSOR_REPORTS,
    State.SUCCEEDED: _PROCESSOR_REPORTS,
    State.FAILED: PAID,
    State.CANCELLED: PAID,
    State.DENIED: PAID,
    State.REJECTED: PAID,
    State.EXPIRED: PAID,
}


def overall(legs: Sequence[State]) -> State:
    """The state of a request, from those of its movements."""
    states = set(legs)
    if len(states) == 1:
        return legs[0]
    for undecided in (State.SENDING, State.UNKNOWN):
        if undecided in states:
            return undecided
    if states <= PAID:
        return State.PENDING
    return State.PARTIALLY_PAID if states & PAID else State.FAILED
