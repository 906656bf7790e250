"""A row for every refund in the window, whatever its verdict."""

from collections.abc import Iterator

from gateway.support.text import csv_line
from gateway.tools.backtest.report import Report, rule_ids
from gateway.tools.backtest.wording import timestamp

_COLUMNS = (
    *("at", "refund_id", "charge_id", "customer"),
    *("amount", "currency", "amount_usd", "decision", "rules"),
)
_CHANGE_COLUMNS = ("changes_from", "changes_to", "change_rules")


def as_csv(report: Report) -> Iterator[str]:
    comparison = report.comparison
    changes = {c.outcome.asked.id: c for c in (comparison.changes if comparison else ())}
    yield csv_line(_COLUMNS + _CHANGE_COLUMNS if comparison else _COLUMNS)
    for outcome in report.outcomes:
        ids, amount = report.ids(outcome), outcome.asked.amount
        row = [
            *(timestamp(outcome.asked.at), ids.refund, ids.payment, ids.customer),
            *(f"{amount.major:f}", amount.currency, outcome.usd),
            *(outcome.verdict or "not_evaluated", " ".join(rule_ids(outcome))),
        ]
        if change := changes.get(outcome.asked.id):
            row += [change.before, change.after, " ".join(change.rules)]
        elif comparison:
            row += [None] * len(_CHANGE_COLUMNS)
        yield csv_line(row)
