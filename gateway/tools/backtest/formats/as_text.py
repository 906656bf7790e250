"""The report for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from gateway.support.text import counted, printable
from gateway.tools.backtest.replay import Outcome
from gateway.tools.backtest.report import Comparison, Report, rule_ids
from gateway.tools.backtest.suggestions import Suggestions
from gateway.tools.backtest.wording import (
    VERDICTS,
    day,
    dollars,
    next_step,
    percent,
    weekly,
    whole_dollars,
)

_WIDTH = 100
_LARGEST_SHOWN = 10
_CUSTOMERS_SHOWN = 5
_CHANGES_SHOWN = 40


def as_text(report: Report) -> Iterator[str]:
    return (printable(line) + "\n" for line in _lines(report))


def _lines(report: Report) -> Iterator[str]:
    window = report.window
    yield f"Refund audit: {report.source_name}, {day(window.start)} to {day(window.end)}"
    yield f"Policy: {report.candidate.name} ({counted(len(report.candidate.checks), 'rule')})"
    if left_out := sum(map(len, report.candidate.left_out.values())):
        yield f"Left out: {counted(left_out, 'more rule')}, which cannot be replayed. See Notes."
    yield ""
    if report.total.refunds:
        yield from _findings(report)
    else:
        yield f"No refunds to replay in the last {counted(report.days, 'day')}."
        yield "Try a larger --days, and check that this is the account and the mode that you meant."
    yield from ("", "Notes")
    for caveat in report.caveats:
        yield from _paragraph(caveat.message, "  - ")
    yield from ("", "Next")
    yield from _paragraph(next_step(report.candidate, report.source), "  ")


def _findings(report: Report) -> Iterator[str]:
    total = report.total
    rows = [("Refunds", f"{total.refunds:,}", "", dollars(total.usd))]
    for verdict, name in VERDICTS.items():
        part = report.verdicts[verdict]
        share = percent(part.refunds / total.refunds)
        rows.append((f"  Would be {name}", f"{part.refunds:,}", share, dollars(part.usd)))
        rows += [(f"    {r.id}", f"{r.refunds:,}", "", dollars(r.usd)) for r in part.by_rule]
    if report.unpriced:
        rows.append(("  Not evaluated", f"{report.unpriced:,}", "", ""))
    yield from _table(rows, "<>>>", indent="")
    yield ""
    yield f"Approvals a week: {weekly(report.approvals_per_week)}"

    if largest := report.largest_affected(_LARGEST_SHOWN):
        yield from ("", "Largest held or denied (--format csv lists every refund)")
        yield from _table(
            [
                (*_refund(report, o), VERDICTS[o.verdict], ", ".join(rule_ids(o)))
                for o in largest
                if o.verdict
            ],
            "<<><<",
        )
    yield from ("", "Customers with the most refunds")
    customers = report.top_customers[:_CUSTOMERS_SHOWN]
    yield from _table([(name, f"{s.refunds:,}", dollars(s.usd)) for name, s in customers], "<>>")
    if report.comparison:
        yield from _comparison(report, report.comparison)
    if report.suggestions:
        yield from _suggestions(report.suggestions)


def _comparison(report: Report, comparison: Comparison) -> Iterator[str]:
    changes, before, after = comparison.changes, comparison.before, comparison.after
    yield ""
    yield f"From {comparison.before_name} to {comparison.after_name}"
    yield from _table(
        [
            (name.capitalize(), f"{before[v].refunds:,}", "->", f"{after[v].refunds:,}")
            for v, name in VERDICTS.items()
        ],
        "<><>",
    )
    yield from ("", f"Verdicts that change: {len(changes):,}")
    yield from _table(
        [
            (
                *_refund(report, change.outcome),
                f"{VERDICTS[change.before]} -> {VERDICTS[change.after]}",
                ", ".join(change.rules),
            )
            for change in changes[:_CHANGES_SHOWN]
        ],
        "<<><<",
    )
    if len(changes) > _CHANGES_SHOWN:
        yield f"  and {len(changes) - _CHANGES_SHOWN:,} more, which --format csv and json list"


def _suggestions(suggestions: Suggestions) -> Iterator[str]:
    yield from ("", "Suggested caps, which would have denied nothing")
    yield f"  {suggestions.caps_setting}"
    yield from ("", f"Suggested approval threshold: {suggestions.threshold_condition}")
    rows = [
        (
            whole_dollars(option.usd),
            weekly(option.approvals_per_week),
            percent(option.share_of_value),
            "<- suggested" if option == suggestions.threshold else "",
        )
        for option in suggestions.alternatives
    ]
    yield from _table([("Hold over", "Approvals a week", "Value reviewed", ""), *rows], ">>><")


def _refund(report: Report, outcome: Outcome) -> tuple[str, str, str]:
    amount, usd = outcome.asked.amount, outcome.usd
    worth = f" ({dollars(usd)})" if usd is not None and amount.currency != "USD" else ""
    return f"{outcome.asked.at:%Y-%m-%d}", report.ids(outcome).refund, f"{amount}{worth}"


def _table(rows: Sequence[Sequence[str]], alignment: str, indent: str = "  ") -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignment, widths, strict=True)
        yield indent + "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()


def _paragraph(text: str, indent: str) -> list[str]:
    hanging = " " * len(indent)
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=hanging, break_on_hyphens=False
    )
