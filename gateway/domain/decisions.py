"""What the judge is asked about a request, and what it says."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from gateway.domain.history import History, Lookback, PastRefund, count_of
from gateway.domain.money import Money, Rates
from gateway.domain.orders import ShopFact
from gateway.domain.payments import Payment
from gateway.domain.requests import RefundRequest
from gateway.domain.standing import Standing

Fact = bool | float | str | list[str] | dict[str, str] | dict[str, ShopFact]

BUILT_IN_PREFIX = "gateway."
FROZEN = "gateway.frozen"
POSSIBLE_DUPLICATE = "gateway.possible-duplicate"
RECOVERED = "gateway.recovered"
PAYMENT_PENDING = "gateway.payment-pending"
UNPRICED = "gateway.action.unpriced"
ALREADY_GIVEN = "gateway.action.already-given"
UNUSED_TIME_GIVEN = "gateway.action.unused-time"
RESTOCKING_FEE = "eligibility.restocking-fee"
# `None` marks a fact that is unknown.
Facts = dict[str, Fact | None]

SHORT_HISTORY = "Not all of this customer's earlier refunds can be read just now."


class Verdict(StrEnum):
    ALLOW = "allow"
    STEP_UP = "step_up"
    DENY = "deny"


@dataclass(frozen=True, slots=True)
class Match:
    """A cap, built-in check or rule that applies to the request."""

    id: str
    action: Verdict
    message: str
    # False for a rule in observe mode, which is recorded and changes nothing.
    enforced: bool = True
    # Why the rule matched without being true: it needed these facts, or failed with this error.
    # With both, the error is a sentence of the gateway's own on why the facts are unknown.
    unknown_facts: tuple[str, ...] = ()
    error: str | None = None
    # For a hold: how many must approve, and who may. With no names, any approver may.
    approvals: int = 1
    approvers: tuple[str, ...] = ()

    @property
    def is_built_in(self) -> bool:
        return self.id.startswith(BUILT_IN_PREFIX)

    @property
    def explanation(self) -> str:
        if self.unknown_facts:
            names = ", ".join(self.unknown_facts)
            if self.error:
                return f"{self.message} (Assumed to apply, for want of {names}. {self.error})"
            lacks_rate = any(name.endswith(("_usd", "_home")) for name in self.unknown_facts)
            cause = "an exchange rate is missing" if lacks_rate else "something is not known"
            return f"{self.message} (Assumed to apply, as {cause}: {names}.)"
        if self.error:
            return f"{self.message} (Assumed to apply, as the rule could not be evaluated.)"
        return self.message


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    matches: tuple[Match, ...]
    facts: Facts
    policy_digest: str

    @property
    def is_known(self) -> bool:
        """False for a request that was rebuilt after a restore, whose `verdict` only stands in."""
        return RECOVERED not in self.enforced_ids

    @property
    def enforced(self) -> list[Match]:
        return [match for match in self.matches if match.enforced]

    @property
    def enforced_ids(self) -> list[str]:
        return [match.id for match in self.enforced]

    def reasons(self, action: Verdict) -> list[Match]:
        return [match for match in self.enforced if match.action is action]


# Not frozen: that would make one four times as slow to build, and a backtest builds one per refund.
@dataclass(slots=True, kw_only=True)
class Case:
    """One leg of a request to be judged, with all that is known about it at the time `now`."""

    request: RefundRequest
    amount: Money
    # Of all the request's legs. Rules judge a split on this.
    total: Money
    processor_kind: str
    payment: Payment
    history: History
    rates: Rates
    now: datetime
    # That of the payment's order. `None` without `[orders]`.
    standing: Standing | None = None
    # It tells the request's claim from those of earlier refunds.
    claim_digest: str | None = None
    # The id of a request or an external refund of the same amount, lately paid on this payment.
    resembles: str | None = None
    # The customer may have refunds that `history` lacks, so whatever needs it is taken to match.
    history_is_short: bool = False
    # It is already held, and is being judged again before it is sent.
    is_recheck: bool = False
    # Times that this payment or its payer has been flagged as suspicious.
    flags: int = 0
    # The payer's other payments that the gateway has seen disputed.
    past_disputes: int = 0
    # When a request that is being judged again was first made. Waiting closes no return window.
    asked_at: datetime | None = None

    @property
    def first_asked_at(self) -> datetime:
        return self.asked_at or self.now

    @property
    def has_nominal_amount(self) -> bool:
        """It named no amount, and its claim was denied unpriced. So `amount` only stands in."""
        claim, is_denied = self.request.claim, self.standing and self.standing.is_denied
        names_none = claim and claim.sets_amount and self.request.legs[0].amount is None
        return bool(names_none and is_denied and not self.is_recheck)

    @property
    def gives_back(self) -> bool:
        """Its amount comes out of its payment, which that of some actions does not."""
        return self.payment.quote is None or self.payment.quote.gives.is_given_back

    @property
    def has_equal_refund(self) -> bool:
        return self.gives_back and bool(self.history.equal_to(self.amount, self.claim_digest))

    def refunds_in(self, period: Lookback) -> list[PastRefund]:
        """The customer's, on any payment."""
        if not (refunds := self.history.by_customer):
            return []
        start = period.start(self.now)
        return [refund for refund in refunds if refund.at >= start]

    def count_in(self, period: Lookback) -> int:
        return count_of(self.refunds_in(period))

    def amounts_in(self, period: Lookback) -> list[Money]:
        return [refund.amount for refund in self.refunds_in(period)]
