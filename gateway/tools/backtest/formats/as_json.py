"""The report for programs. Fields may be added; any other change raises `auditFormat`."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from gateway.domain.decisions import Verdict
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.replay import Outcome
from gateway.tools.backtest.report import Comparison, Report, Sum, VerdictSum, rule_ids
from gateway.tools.backtest.suggestions import Suggestions, Threshold
from gateway.tools.backtest.wording import MANUAL, exact, next_step, timestamp

AUDIT_FORMAT = 1
_RATE_PLACES = Decimal("1e-10")

Json = dict[str, Any]


def as_json(report: Report) -> Iterator[str]:
    window = report.window
    document = {
        "auditFormat": AUDIT_FORMAT,
        "source": report.source,
        "window": {
            "from": timestamp(window.start),
            "to": timestamp(window.end),
            "days": report.days,
        },
        "policy": _policy(report.candidate),
        "rates": {
            "source": report.rates_source,
            "date": report.rates_date and report.rates_date.isoformat(),
            "usdPerUnit": {
                currency: exact(rate.quantize(_RATE_PLACES))
                for currency, rate in report.usd_per_unit.items()
            },
        },
        "totals": _sum(report.total) | {"unpriced": report.unpriced},
        **_verdicts(report.verdicts),
        "approvalsPerWeek": round(report.approvals_per_week, 1),
        "topCustomers": [{"customer": name} | _sum(total) for name, total in report.top_customers],
        "affected": (
            _refund(report, outcome) | {"decision": outcome.verdict, "rules": rule_ids(outcome)}
            for outcome in report.affected
        ),
        "comparison": report.comparison and _comparison(report, report.comparison),
        "suggestions": report.suggestions and _suggestions(report.suggestions),
        "warnings": [{"code": caveat.code, "message": caveat.message} for caveat in report.caveats],
        "nextStep": {"message": next_step(report.candidate, report.source), "url": MANUAL},
    }
    yield from _pieces(document, "")
    yield "\n"


def _pieces(value: object, indent: str) -> Iterator[str]:
    """Indented, with each item of a list on one line: easy to scan, and quick to write."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        for index, (name, item) in enumerate(value.items()):
            yield f"{',' if index else '{'}\n{inner}{json.dumps(name)}: "
            yield from _pieces(item, inner)
        yield f"\n{indent}}}"
    elif isinstance(value, list | Iterator):
        count = 0
        for count, item in enumerate(value, start=1):
            yield f"{',' if count > 1 else '['}\n{inner}{json.dumps(item)}"
        yield f"\n{indent}]" if count else "[]"
    else:
        yield json.dumps(value)


def _policy(candidate: Candidate) -> Json:
    return {
        "source": candidate.source,
        "packId": candidate.pack_id,
        "agents": list(candidate.policies) if candidate.has_caps else [],
        "rules": [{"id": rule, "action": action} for rule, action in candidate.checks],
    }


def _sum(total: Sum) -> Json:
    return {"refunds": total.refunds, "usd": exact(total.usd)}


def _verdicts(sums: dict[Verdict, VerdictSum]) -> Json:
    def with_rules(total: VerdictSum) -> Json:
        rules = [{"ruleId": r.id} | _sum(r) | {"assumed": r.assumed} for r in total.by_rule]
        return _sum(total) | {"byRule": rules}

    return {
        "wouldAllow": _sum(sums[Verdict.ALLOW]),
        "wouldDeny": with_rules(sums[Verdict.DENY]),
        "wouldHold": with_rules(sums[Verdict.STEP_UP]),
    }


def _refund(report: Report, outcome: Outcome) -> Json:
    ids, amount = report.ids(outcome), outcome.asked.amount
    return {
        "at": timestamp(outcome.asked.at),
        "refundId": ids.refund,
        "chargeId": ids.payment,
        "customer": ids.customer,
        "amount": f"{amount.major:f} {amount.currency}",
        "amountUsd": None if outcome.usd is None else exact(outcome.usd),
    }


def _comparison(report: Report, comparison: Comparison) -> Json:
    return {
        "policy": comparison.candidate and _policy(comparison.candidate),
        "before": {"name": comparison.before_name} | _verdicts(comparison.before),
        "after": {"name": comparison.after_name} | _verdicts(comparison.after),
        "changes": (
            _refund(report, change.outcome)
            | {"before": change.before, "after": change.after, "rules": change.rules}
            for change in comparison.changes
        ),
    }


def _suggestions(suggestions: Suggestions) -> Json:
    def threshold(option: Threshold) -> Json:
        return {
            "usd": exact(option.usd),
            "refunds": option.refunds,
            "approvalsPerWeek": round(option.approvals_per_week, 1),
            "shareOfValue": round(option.share_of_value, 3),
        }

    return {
        "caps": {
            "perRefundUsd": exact(suggestions.per_refund),
            "dailyUsd": exact(suggestions.daily),
            "monthlyUsd": exact(suggestions.monthly),
            "dailyCount": suggestions.daily_count,
        },
        "approvalThreshold": threshold(suggestions.threshold),
        "thresholds": [threshold(option) for option in suggestions.alternatives],
    }
