"""Enforced rules that need a fact, a list or an approver that this config does not give them."""

from collections.abc import Callable, Iterator

from gateway.config import action_advice
from gateway.config.loading import Config
from gateway.domain.money import Money, Rates
from gateway.policy.authority import Authority
from gateway.policy.order_facts import needs_order
from gateway.registry import PROCESSORS
from gateway.support.text import listed

_IN_WORDS = {"order.days_since_delivery": "date of delivery"}


def advice(config: Config) -> Iterator[str]:
    for agent in config.policies:
        yield from _on_agent(config, agent)
        yield from _on_quorums(config, agent)
        yield from action_advice.advice(config, agent)
    named = {name: one.lists[name] for one in config.policies.values() for name in one.list_names}
    for name, entries in sorted(named.items()):
        if not entries:
            yield f"lists.{name} is empty, so no rule finds anything in it."
        yield from (f"lists.{name}: {doubt}." for doubt in entries.doubts)


def _on_agent(config: Config, agent: str) -> Iterator[str]:
    policy, settings = config.policies[agent], config.settings
    used = {settings.processors[name].kind for name in policy.processors}
    kinds = [kind for name, kind in PROCESSORS.items() if name in used]
    orders = settings.orders

    def needing(is_lacking: Callable[[str], bool]) -> str:
        enforced = (rule for rule in policy.rules if rule.mode == "enforce")
        return ", ".join(rule.id for rule in enforced if any(map(is_lacking, rule.when.fact_names)))

    if orders is None and (rules := needing(needs_order)):
        yield (
            f"There is no [orders], so for {agent} nothing is claimed, no order is known, and "
            f"these rules match whenever they need one: {rules}."
        )
    for kind in kinds if orders and orders.source else ():
        if not kind.has_orders:
            rules = needing(needs_order)
            matching = f", and these rules match whenever they need one: {rules}" if rules else ""
            yield (
                f"{kind.brand} has no orders, so for {agent} no claim can be checked "
                f"there{matching}. Set orders.url to your shop instead."
            )
        elif rules := needing(kind.orders_lack.__contains__):
            words = [_IN_WORDS.get(fact, fact.removeprefix("order.")) for fact in kind.orders_lack]
            yield (
                f"{kind.brand} gives an order no {listed(words, 'or')}, so for {agent} these rules "
                f"match whenever they need one: {rules}. Set orders.url to your shop instead."
            )
    if orders and orders.source and (rules := needing("order.facts".__eq__)):
        yield f"Only orders.url gives order.facts, which these rules of {agent} need: {rules}."
    for kind in kinds:
        for fact in kind.unknown_facts:
            if rules := needing(fact.__eq__):
                yield (
                    f"{fact} is unknown on {kind.brand}, so for {agent} these rules match "
                    f"whenever they need it there: {rules}."
                )


def _on_quorums(config: Config, agent: str) -> Iterator[str]:
    """Holds that the caps allow, and that too few approvers' limits do, even once escalated."""
    policy, approvers = config.policies[agent], config.settings.approvers
    rates = Rates(config.settings.rates.usd_per_unit)
    unlimited = [name for name, one in approvers.items() if one.limit is None]
    caps = [cap.limit for cap in policy.caps if isinstance(cap.limit, Money)]
    by_ceiling: dict[Money | None, list[str]] = {}
    for rule in policy.rules if approvers else ():
        authority = Authority(approvers, rates, ((rule.approvals, rule.approvers),))
        authority = authority.fully_escalated()
        holds = rule.action == "step_up" and rule.mode == "enforce"
        if (
            holds
            and authority.still_needed(unlimited)
            and not any(map(authority.can_complete, caps))
        ):
            by_ceiling.setdefault(authority.ceiling(), []).append(rule.id)
    for ceiling, rules in by_ceiling.items():
        yield (
            f"Too few approvers may approve more than {ceiling or 'their limits'}, so nobody can "
            f"complete a larger hold by these rules of {agent}: {', '.join(rules)}. Raise a "
            "limit, add an approver, or set caps.per_refund."
        )
