"""The one pipeline that value leaves through. ARCHITECTURE.md gives the order to read it in.

Nothing else creates a movement, changes its state or sends it. Others import only these names.
"""

from gateway.pipeline.approval import (
    MAX_NOTE_LENGTH,
    ApprovalResult,
    ApproverDecision,
    Effect,
    approve,
    reject,
)
from gateway.pipeline.authority import authority_over
from gateway.pipeline.backoff import Backoff
from gateway.pipeline.cancellation import can_cancel, cancel
from gateway.pipeline.claims import made_good_by
from gateway.pipeline.context import Context, InFlight
from gateway.pipeline.escalation import escalate, follow_up_due
from gateway.pipeline.facts import suspected_duplicate
from gateway.pipeline.holds import apply_closed_return, as_caught_up, expire_holds, wait_for_return
from gateway.pipeline.idempotency import Outcome
from gateway.pipeline.ingest import (
    IngestResult,
    ingest_page,
    is_lost_credit,
    refresh_refund,
    retry_set_aside,
)
from gateway.pipeline.issuance import publish_credit, release_revoked_credit
from gateway.pipeline.orders import link_unpriced, read_standings, with_claim, with_order
from gateway.pipeline.outlook import outlook_for
from gateway.pipeline.override import forecast_override, override_denial, why_not_overridable
from gateway.pipeline.ownership import admits, own_payments, owner_keys, reaches
from gateway.pipeline.preview import Preview, preview_request
from gateway.pipeline.read_ahead import to_read_usage
from gateway.pipeline.reading import check_access, read_payments
from gateway.pipeline.recovery import (
    correct_schedules,
    find_stranded_sends,
    is_only_acknowledged,
    look_up_stranded_sends,
    recover_due,
    resolve,
)
from gateway.pipeline.refund import submit
from gateway.pipeline.release import send_cleared, send_if_cleared
from gateway.pipeline.resolving import shortfall, still_recent
from gateway.pipeline.routing import processors_open_to, route, route_by_kind
from gateway.pipeline.settle import current_outcome, find_outcome, look_up
from gateway.pipeline.transitions import emit, people_told
from gateway.pipeline.usage import read_usage

__all__ = [
    "MAX_NOTE_LENGTH",
    "ApprovalResult",
    "ApproverDecision",
    "Backoff",
    "Context",
    "Effect",
    "InFlight",
    "IngestResult",
    "Outcome",
    "Preview",
    "admits",
    "apply_closed_return",
    "approve",
    "as_caught_up",
    "authority_over",
    "can_cancel",
    "cancel",
    "check_access",
    "correct_schedules",
    "current_outcome",
    "emit",
    "escalate",
    "expire_holds",
    "find_outcome",
    "find_stranded_sends",
    "follow_up_due",
    "forecast_override",
    "ingest_page",
    "is_lost_credit",
    "is_only_acknowledged",
    "link_unpriced",
    "look_up",
    "look_up_stranded_sends",
    "made_good_by",
    "outlook_for",
    "override_denial",
    "own_payments",
    "owner_keys",
    "people_told",
    "preview_request",
    "processors_open_to",
    "publish_credit",
    "reaches",
    "read_payments",
    "read_standings",
    "read_usage",
    "recover_due",
    "refresh_refund",
    "reject",
    "release_revoked_credit",
    "resolve",
    "retry_set_aside",
    "route",
    "route_by_kind",
    "send_cleared",
    "send_if_cleared",
    "shortfall",
    "still_recent",
    "submit",
    "suspected_duplicate",
    "to_read_usage",
    "wait_for_return",
    "why_not_overridable",
    "with_claim",
    "with_order",
]
