"""Each agent's spending against its caps, and the buttons that stop it."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from starlette.responses import Response

from gateway.config.settings import CapsSettings
from gateway.domain.errors import InvalidRequest
from gateway.domain.money import Money, NoRate, Rates, Totals, decimals
from gateway.domain.time import Period, calendar_day, calendar_month
from gateway.ledger import controls, usage
from gateway.ledger.movements import ALL_AGENTS
from gateway.ledger.queries import trends
from gateway.ledger.queries.trends import Tally
from gateway.pipeline import Context
from gateway.policy.caps import (
    NEARLY_REACHED,
    Budget,
    Cap,
    Scope,
    Span,
    Usage,
    Window,
    budgets,
    length_of,
    period_of,
)
from gateway.services import oversight
from gateway.support import logs
from gateway.web.console import chart
from gateway.web.console.dispatch import Action
from gateway.web.console.visit import Visit

_DAYS = 30


@dataclass(frozen=True, slots=True)
class Stretch:
    """An hourly or a rolling cap, which is shown only if it is set."""

    label: str
    cap: Cap
    sent: Money


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """What became of an agent's requests in some days."""

    refunds: int
    refunded: Money
    credits: int
    credited: Money
    actions: int
    given_by_actions: Money
    denials: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Spender:
    # An agent's name, or `ALL_AGENTS`.
    scope: str
    caps: CapsSettings
    count_today: int
    open_holds: int
    # By the cap's name. One that is unlimited, or lacks a rate, has none.
    budgets: dict[str, Budget]
    today: Money
    this_month: Money
    stretches: list[Stretch]
    chart: chart.Chart
    # One for each of the chart's bars, and all of them together.
    days: list[Activity]
    all_days: Activity
    # Left out of the figures, for want of an exchange rate.
    unconverted: list[str]


async def show(visit: Visit) -> Response:
    context = visit.context
    settings, policies = context.config.settings, context.config.policies
    days = [calendar_day(context.clock(), zone := settings.server.timezone)]
    while len(days) < _DAYS:
        days.insert(0, calendar_day(days[0].start - timedelta(seconds=1), zone))
    credit = await context.ledger.report(trends.credit_given(days[0].start))
    acted = await context.ledger.report(trends.actions_taken(days[0].start))
    denied = await context.ledger.report(trends.denied(days[0].start))
    scopes = {name: settings.agents[name].caps for name in policies}
    if len(policies) > 1 or settings.caps.as_caps(Scope.ALL_AGENTS):
        scopes[ALL_AGENTS] = settings.caps
    spenders = [
        await _read(
            context, scope, caps, days, *(_by_day(t, scope, days) for t in (credit, acted, denied))
        )
        for scope, caps in scopes.items()
    ]
    return await visit.render("agents.html", spenders=spenders, agents=list(policies))


async def freeze(visit: Visit) -> Response:
    context, agent_id = visit.context, visit.form.get("agent", "")
    if agent_id != ALL_AGENTS and agent_id not in context.config.policies:
        raise InvalidRequest("That agent is not in the config.")
    actor = str(visit.actor)
    await oversight.set_frozen(context.ledger, agent_id, actor, context.clock(), is_frozen=True)
    logs.info("frozen", agent=agent_id, actor=actor)
    return visit.done()


async def unfreeze(visit: Visit) -> Response:
    context, agent_id, actor = visit.context, visit.form.get("agent", ""), str(visit.actor)
    was_frozen = await context.ledger.report(controls.frozen())
    if agent_id not in (ALL_AGENTS, *context.config.policies, *was_frozen):
        raise InvalidRequest("That agent is not frozen, and not in the config.")
    frozen = await oversight.set_frozen(
        context.ledger, agent_id, actor, context.clock(), is_frozen=False
    )
    logs.info("unfrozen", agent=agent_id, actor=actor)
    whom = "all agents" if agent_id == ALL_AGENTS else agent_id
    still = " It is still stopped by the freeze on all agents." if ALL_AGENTS in frozen else ""
    return visit.done(f"The freeze on {whom} is lifted.{still}")


def _by_day(tallies: Sequence[Tally], scope: str, days: Sequence[Period]) -> list[Totals]:
    starts = [day.start for day in days]
    found: list[list[Tally]] = [[] for _ in days]
    for tally in tallies:
        if scope in (ALL_AGENTS, tally.agent_id) and tally.at < days[-1].end:
            found[bisect_right(starts, tally.at) - 1].append(tally)
    return [Totals(tuple(t.amount for t in day), sum(t.count for t in day)) for day in found]


async def _read(
    context: Context,
    scope: str,
    caps: CapsSettings,
    days: Sequence[Period],
    credit: Sequence[Totals],
    acted: Sequence[Totals],
    denied: Sequence[Totals],
) -> Spender:
    server, now = context.config.settings.server, context.clock()
    periods = [calendar_month(now, server.timezone), *days]
    month, *daily = await context.ledger.report(trends.spending(scope, periods))
    held = await context.ledger.report(usage.open_holds(scope))
    rates, currency = context.rates.at(now), caps.daily.currency if caps.daily else server.currency
    by_window: dict[Span, Totals] = {Window.DAY: daily[-1], Window.MONTH: month}
    own, stretches = caps.as_caps(Scope.AGENT), []
    for cap in own:
        if cap.window not in by_window and (period := period_of(cap.window, now, server.timezone)):
            assert isinstance(cap.limit, Money)
            totals = by_window[cap.window] = await context.ledger.report(
                usage.totals(scope, period)
            )
            worth = _worth(totals.amounts, cap.limit.currency, rates)
            stretches.append(Stretch(_label(cap.window), cap, worth))
    used = budgets(own, Usage(totals={(Scope.AGENT, w): t for w, t in by_window.items()}), rates)
    sent = {amount for totals in (*by_window.values(), *daily) for amount in totals.amounts}
    bars = [
        chart.Day(day.start, _worth(totals.amounts, currency, rates), totals.count)
        for day, totals in zip(days, daily, strict=True)
    ]

    def activity(which: slice) -> Activity:
        everything = [amount for day in daily[which] for amount in day.amounts]
        credited = [amount for day in credit[which] for amount in day.amounts]
        given = [amount for day in acted[which] for amount in day.amounts]
        less_others = (Money(-amount.minor, amount.currency) for amount in (*credited, *given))
        credit_count = sum(day.count for day in credit[which])
        action_count = sum(day.count for day in acted[which])
        return Activity(
            refunds=sum(day.count for day in daily[which]) - credit_count - action_count,
            refunded=_worth([*everything, *less_others], currency, rates),
            credits=credit_count,
            credited=_worth(credited, currency, rates),
            actions=action_count,
            given_by_actions=_worth(given, currency, rates),
            denials=sum(day.count for day in denied[which]),
        )

    return Spender(
        scope=scope,
        caps=caps,
        count_today=daily[-1].count,
        open_holds=held.count,
        budgets={budget.cap.rpartition(".")[2]: budget for budget in used},
        today=bars[-1].amount,
        this_month=_worth(month.amounts, currency, rates),
        stretches=stretches,
        chart=chart.lay_out(bars, caps.daily, float(NEARLY_REACHED)),
        days=[activity(slice(index, index + 1)) for index in range(len(days))],
        all_days=activity(slice(None)),
        unconverted=sorted({one.currency for one in sent if not _converts(one, currency, rates)}),
    )


def _label(window: Span) -> str:
    return f"Last {length_of(window)}" if isinstance(window, timedelta) else "This hour"


def _converts(amount: Money, currency: str, rates: Rates) -> bool:
    with suppress(NoRate):
        rates.value([amount], currency)
        return True
    return False


def _worth(amounts: Sequence[Money], currency: str, rates: Rates) -> Money:
    known = [amount for amount in amounts if _converts(amount, currency, rates)]
    return Money(round(rates.value(known, currency).scaleb(decimals(currency))), currency)


ACTIONS = {"freeze": Action(freeze), "unfreeze": Action(unfreeze)}
