"""A request's journal entries, and what people wrote about it, as sentences in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from gateway.domain.money import Money
from gateway.ledger.controls import Note
from gateway.ledger.journal import Entry

_VERDICTS = {"allow": "allowed", "step_up": "needs approval", "deny": "denied"}
_WORDS = {
    "sending": "Reserved, and sent",
    "resent": "Sent again under the same key",
    "unknown": "The processor did not confirm it",
    "pending": "Accepted by the processor",
    "succeeded": "Paid",
    "expired": "Expired with no decision",
    "recovered": "Found at the processor, and put back in the ledger",
    "alert_seen": "Its alert was marked as seen",
    "delivery_resent": "A notice was sent again",
}


@dataclass(frozen=True, slots=True)
class Step:
    at: datetime
    actor: str
    text: str
    # Another request that the text ends by naming.
    other_id: str | None = None
    note: str | None = None


def steps(entries: Sequence[Entry], notes: Sequence[Note], *, is_split: bool) -> list[Step]:
    told = [_step(entry, is_split) for entry in entries]
    told += (Step(note.at, note.actor, "Note", note=note.text) for note in notes)
    return sorted(told, key=lambda step: step.at)


def _step(entry: Entry, is_split: bool) -> Step:
    detail, other_id = entry.detail, None
    legs = detail.get("movements", [])
    match entry.kind:
        case "requested":
            text = f"Asked: {_VERDICTS[detail['verdict']]}"
        case "rechecked":
            text = "Checked again on fresh facts"
        case "repeated":
            text = "Asked again, and nothing more was sent"
        case "approved":
            text = f"Approved {Money(detail['amount'], detail['currency'])}"
        case "reduced":
            text = f"Reduced to {Money(legs[0]['amount'], legs[0]['currency'])}"
        case "escalated":
            text = f"Escalated to {', '.join(detail['to'])}"
        case "overridden":
            text = "Overridden by" if "by" in detail else "Made to override"
            other_id = detail.get("by") or detail["overrides"]
        case "resolved":
            text = f"Resolved as {'paid' if detail['paid_as'] else 'not paid'}"
        case kind:
            text = _WORDS.get(kind, kind.replace("_", " ").capitalize())
            if is_split and len(legs) == 1:
                text += f": {Money(legs[0]['amount'], legs[0]['currency'])} on {legs[0]['payment']}"
    return Step(entry.at, entry.actor, text, other_id)
