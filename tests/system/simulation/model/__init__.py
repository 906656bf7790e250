"""Judges a finished run by what customers were given and what callers were told.

Each module checks one promise, and says what it excuses.
"""

from dataclasses import dataclass

from tests.system.simulation.model import (
    actions,
    agreement,
    answers,
    as_judged,
    authority,
    credit,
    debts,
    limits,
    lines,
    liveness,
    prices,
    repeats,
    scopes,
)
from tests.system.simulation.model.history import History

NO_WAY_ROUND = "no way round"
CAPS_HOLD = "caps hold"
ONE_HISTORY = "a customer has one history"
WITHIN_THE_PAYMENT = "no more is given than was paid"
AT_MOST_ONCE = "at most once"
MADE_GOOD_ONCE = "what is owed is paid once"
AS_APPROVED = "an action is worth no more than was approved"
TIME_GIVEN_ONCE = "unused time is given once"
LINES_HOLD = "no line is overpaid"
RIGHT_PRICE = "a claim is worth what is left of it"
ONE_CUSTOMER = "no key reaches another customer"
OWN_CUSTOMER = "a key reaches its own customer"
CREDIT_HOLDS = "credit is spent once"
AS_JUDGED = "what was judged is what is sent"
TRUE_ANSWERS = "answers are true"
AGREEMENT = "the ledger agrees"
LIVENESS = "work goes on"
NO_ERRORS = "nothing goes wrong inside"

_CHECKS = {
    NO_WAY_ROUND: (authority.unasked, authority.unauthorised, authority.leaks),
    ONE_HISTORY: (authority.too_frequent,),
    AS_APPROVED: (actions.unapproved,),
    TIME_GIVEN_ONCE: (actions.time_given_twice,),
    CAPS_HOLD: (limits.caps_passed,),
    WITHIN_THE_PAYMENT: (limits.payments_exceeded,),
    AT_MOST_ONCE: (repeats.doubles, repeats.doubles_of_staff, actions.doubles),
    MADE_GOOD_ONCE: (debts.paid_twice,),
    LINES_HOLD: (lines.overpaid, lines.unchecked),
    RIGHT_PRICE: (prices.mispriced, prices.wrongly_denied, prices.misspread),
    ONE_CUSTOMER: (scopes.trespasses, scopes.disclosures, scopes.telling_refusals, scopes.undead),
    OWN_CUSTOMER: (scopes.shut_out,),
    CREDIT_HOLDS: (credit.misspent,),
    AS_JUDGED: (as_judged.alterations, actions.alterations),
    TRUE_ANSWERS: (
        answers.lies,
        answers.wrong_returns,
        answers.false_receipts,
        answers.silences,
        actions.lies,
        actions.silences,
    ),
    AGREEMENT: (agreement.disagreements, actions.disagreements),
    LIVENESS: (liveness.left_open, liveness.kept_waiting, liveness.stopped_by_outage),
    NO_ERRORS: (lambda history: history.evidence.complaints,),
}


@dataclass(frozen=True)
class Violation:
    promise: str
    detail: str

    def __str__(self):
        return f"{self.promise}: {self.detail}"


def violations(evidence):
    history = History(evidence)
    return [
        Violation(promise, detail)
        for promise, checks in _CHECKS.items()
        for check in checks
        for detail in check(history)
    ]
