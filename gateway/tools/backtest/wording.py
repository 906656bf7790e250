"""Numbers, dates, verdicts and the next step, as a report writes them."""

import json
from datetime import date, datetime
from decimal import Decimal

from gateway.domain.decisions import Verdict
from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.tools.backtest.candidates import Candidate

VERDICTS = {Verdict.ALLOW: "allowed", Verdict.STEP_UP: "held", Verdict.DENY: "denied"}

MANUAL = "docs/guides/backtest.md#turning-the-rules-on"


def dollars(usd: Decimal) -> str:
    return f"{usd:,.2f} USD"


def whole_dollars(usd: Decimal) -> str:
    return f"{usd:,.0f} USD"


def percent(fraction: float) -> str:
    if 0 < fraction < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def weekly(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 or rate == 0 else f"{rate:.1f}"


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"


def exact(number: Decimal) -> str:
    """With no exponent and no trailing zeros."""
    return f"{number.normalize():f}"


def timestamp(moment: datetime) -> str:
    """Of a time in UTC."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def next_step(candidate: Candidate, source: str) -> str:
    if candidate.pack_setting is None:
        return (
            'To enforce this policy, remove any mode = "observe" from its rules, and run '
            "`refund-gateway check`, then `refund-gateway serve`."
        )
    setting = f"packs = [{json.dumps(candidate.pack_setting, ensure_ascii=False)}]"
    if candidate.has_caps:
        return (
            f"To turn these rules on, set `{setting}` for the agent in the config, and run "
            "`refund-gateway reload`."
        )
    init = "refund-gateway init"
    if source in PROCESSORS and source != DEFAULT_KIND:
        init += f" --processor {source}"
    set_up = (
        f"run `{init} --pack {candidate.pack_setting}`"
        if candidate.source == "pack"
        else f"run `{init}`, set `{setting}` for the agent in config.toml,"
    )
    return (
        f"To turn these rules on, {set_up} and start `refund-gateway serve`. Then give the agent "
        "the gateway's URL and key in place of the processor's."
    )
