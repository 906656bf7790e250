"""Who may approve a held request, how many must, and who is asked first. No I/O."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from gateway.config.settings import ApproverSettings
from gateway.domain.decisions import Verdict
from gateway.domain.money import Money, NoRate, Rates
from gateway.domain.records import RequestRecord
from gateway.pipeline.context import Context


@dataclass(frozen=True, slots=True)
class Quorum:
    """So many of these seats must be taken, each by a different person."""

    count: int
    # For each approver named: that approver, and the seniors who may stand in for them.
    seats: tuple[frozenset[str], ...]

    @property
    def among(self) -> frozenset[str]:
        return frozenset[str]().union(*self.seats)

    def still_needed(self, voters: Collection[str]) -> int:
        occupants: dict[int, str] = {}

        def find_seat(voter: str, tried: set[int]) -> bool:
            """A senior who could take several moves over for someone who can take only one."""
            for n, seat in enumerate(self.seats):
                if voter in seat and n not in tried:
                    tried.add(n)
                    if n not in occupants or find_seat(occupants[n], tried):
                        occupants[n] = voter
                        return True
            return False

        return max(0, self.count - sum(find_seat(voter, set()) for voter in set(voters)))


@dataclass(frozen=True, slots=True)
class Authority:
    approvers: Mapping[str, ApproverSettings]
    rates: Rates
    # One for each reason to hold it. A vote counts towards every one that its voter is among.
    quorums: tuple[Quorum, ...]

    def is_named(self, approver: str) -> bool:
        return any(approver in quorum.among for quorum in self.quorums)

    def is_within_limit(self, approver: str, amount: Money) -> bool:
        if (limit := self.approvers[approver].limit) is None:
            return True
        try:
            return self.rates.value([amount], limit.currency) <= limit.major
        except NoRate:
            return False

    def objection(self, approver: str, amount: Money) -> str | None:
        """Say why this approver cannot approve this amount, if they cannot."""
        if not self.is_named(approver):
            names = ", ".join(sorted(set().union(*(quorum.among for quorum in self.quorums))))
            return f"Only {names or 'approvers who have left the config'} can approve this."
        if not self.is_within_limit(approver, amount):
            return f"{amount} is over your limit of {self.approvers[approver].limit}."
        return None

    def still_needed(self, voters: Collection[str]) -> int:
        """At least this many more must approve."""
        return max(quorum.still_needed(voters) for quorum in self.quorums)

    def could_give(self, approver: str, amount: Money) -> bool:
        """Whether a yes that was given earlier could be given again now."""
        return approver in self.approvers and not self.objection(approver, amount)

    def first_tier(self, amount: Money) -> list[str]:
        """Those who can approve it, less those whom the others would escalate to."""
        asked: set[str] = set()
        for quorum in self.quorums:
            able = {name for name in quorum.among if self.is_within_limit(name, amount)}
            first = able - self.seniors_of(able)
            # If too few can approve it, someone must still hear of it, if only to reject it.
            asked |= next((p for p in (first, able) if len(p) >= quorum.count), quorum.among)
        return sorted(asked)

    def seniors_of(self, names: Iterable[str]) -> set[str]:
        seniors = (self.approvers[name].escalate_to for name in names if name in self.approvers)
        return {senior for senior in seniors if senior in self.approvers and senior}


def authority_over(context: Context, record: RequestRecord) -> Authority:
    """By its latest decision, and the approvers in the config now."""
    approvers = context.config.settings.approvers
    nobody = Authority(approvers, context.rates.at(context.clock()), ())
    brought_in = set(record.approval.escalated_to if record.approval else ())

    def seat_of(name: str) -> frozenset[str]:
        people = {name}
        while more := (nobody.seniors_of(people) & brought_in) - people:
            people |= more
        return frozenset(people)

    def quorum(count: int, names: Iterable[str]) -> Quorum:
        return Quorum(count, tuple(seat_of(name) for name in names if name in approvers))

    quorums = tuple(
        quorum(match.approvals, match.approvers or approvers)
        for match in record.evaluation.decision.reasons(Verdict.STEP_UP)
    )
    return Authority(approvers, nobody.rates, quorums or (quorum(1, approvers),))
