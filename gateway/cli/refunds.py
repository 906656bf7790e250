"""`refunds list` and `refunds show`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli import common
from gateway.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption, LimitOption
from gateway.domain.money import Money
from gateway.domain.states import State
from gateway.domain.time import iso
from gateway.support.terminal import print_columns, print_json
from gateway.support.text import fact_text, printable

if TYPE_CHECKING:
    from gateway.ledger import Ledger

_LIST_COLUMNS = {
    "ID": "id",
    "ASKED": "created_at",
    "AGENT": "agent",
    "AMOUNT": "amount_text",
    "STATE": "state",
    "PAYMENT": "payment",
    "REFUND": "processor_refund_id",
}
_SHOWN_FIELDS = (*_LIST_COLUMNS.values(), "money_moved", "processor", "account", "reason")


def list_refunds(
    config: ConfigOption = DEFAULT_CONFIG,
    state: Annotated[State | None, typer.Option(case_sensitive=False, help="Only these.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    bypassed: Annotated[
        bool, typer.Option("--outside", help="Those made outside the gateway, instead.")
    ] = False,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """List refunds and actions, newest first."""
    from gateway.domain.wording import summarise, summarise_external
    from gateway.ledger import movements, records
    from gateway.services.review import with_earlier_states

    if bypassed and (state or agent):
        raise typer.BadParameter("it takes no --state or --agent", param_hint="--outside")

    async def read(ledger: "Ledger") -> list[dict[str, Any]]:
        if bypassed:
            return list(
                map(summarise_external, await ledger.read(movements.newest_external(limit + 1)))
            )
        query = records.newest(limit + 1, state=state, agent_id=agent)
        return [summarise(await with_earlier_states(ledger, r)) for r in await ledger.read(query)]

    loaded = common.load_settings(config)
    found = common.read_ledger(loaded, read) or []
    if agent and not found:  # An agent that has left the config can still have refunds.
        common.require_known("agent", agent, loaded.settings.agents)
    refunds = found[:limit]
    if as_json:
        print_json(refunds)
    elif not refunds:
        typer.echo("No refunds match." if state or agent or bypassed else "No refunds yet.")
    else:
        columns = _LIST_COLUMNS | action_column(refunds)
        rows = [[cell(refund, field) for field in columns.values()] for refund in refunds]
        print_columns([list(columns), *rows])
    if len(found) > limit:
        typer.echo(f"These are the newest {limit}; --limit shows more.", err=True)


def show(
    refund_id: Annotated[
        str, typer.Argument(metavar="ID", help="A ref_... or apr_... id, or the processor's own.")
    ],
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Show one refund: what was asked, each decision with its facts, and what happened."""
    refund = common.read_ledger(
        common.load_settings(config), lambda ledger: _read(ledger, refund_id)
    )
    if refund is None:
        common.fail(f"there is no refund {refund_id}; `refund-gateway refunds list` lists them")
    if as_json:
        print_json(refund)
        return

    typer.echo(printable(refund["message"]) + "\n")
    print_columns([[field.removesuffix("_text"), cell(refund, field)] for field in _SHOWN_FIELDS])
    if refund.get("bypassed"):
        return
    if len(refund["legs"]) > 1:
        _section("Legs", [list(leg.values()) for leg in refund["legs"]])
    if action := refund.get("action"):
        effects = (["effect", effect] for effect in action["effects"])
        _section("Action", [*([name, action[name]] for name in ("verb", "target")), *effects])
    _section("Scoped key", list((refund["scoped_key"] or {}).items()))
    _print_claim(refund)
    _section("Metadata, in the agent's words", list(refund["metadata"].items()))
    _section("To the customer, in the agent's words", list(refund["shown_to_customer"].items()))
    approval = (refund["approval"] or {}).items()
    _section("Approval", [[k, ", ".join(v) if isinstance(v, list) else v] for k, v in approval])
    _section("Notes", [list(note.values()) for note in refund["notes"]])
    earlier_facts: dict[str, object] = {}
    for decision in refund["decisions"]:
        _print_decision(decision, earlier_facts)
        earlier_facts = decision["facts"]
    _section("Timeline", [[e["at"], e["kind"], e["actor"], e["text"]] for e in refund["timeline"]])
    _section("Deliveries", [list(callback.values()) for callback in refund["callbacks"]])


async def _read(ledger: "Ledger", refund_id: str) -> dict[str, Any] | None:
    from gateway.domain.wording import summarise, summarise_external
    from gateway.ledger import controls, journal, movements, outbox, records
    from gateway.services.audit.sentences import tell_story
    from gateway.services.review import with_earlier_states, words_to_customer

    record = await ledger.read(records.find(refund_id))
    if record is None:
        bypassed = await ledger.read(movements.find_external(refund_id))
        return summarise_external(bypassed) if bypassed else None
    entries = await ledger.read(journal.of_request(record.id))
    return summarise(await with_earlier_states(ledger, record)) | {
        "shown_to_customer": words_to_customer(record),
        "notes": [
            {"at": iso(note.at), "actor": note.actor, "note": note.text}
            for note in await ledger.read(controls.notes_on(record.id))
        ],
        "decisions": [
            {"at": iso(evaluation.decided_at), **asdict(evaluation.decision)}
            | ({} if evaluation.decision.is_known else {"verdict": "unknown"})
            for evaluation in await ledger.read(records.evaluations(record.id))
        ],
        "timeline": [
            {"at": iso(entry.at), "kind": entry.kind, "actor": entry.actor, "detail": entry.detail}
            | {"text": str(said)}
            for entry, said in tell_story(entries, is_split=record.is_split)
        ],
        "callbacks": [
            {
                "id": delivery.event.id,
                "type": delivery.event.type,
                "endpoint": delivery.endpoint,
                "status": delivery.status,
                "attempts": delivery.attempts,
                "last_error": delivery.last_error,
            }
            for delivery in await ledger.read(outbox.of_request(record.id))
        ],
    }


def action_column(refunds: list[dict[str, Any]]) -> dict[str, str]:
    """A list with no action goes without it."""
    return {"ACTION": "action"} if any("action" in refund for refund in refunds) else {}


def cell(refund: dict[str, Any], field: str) -> object:
    if action := refund.get("action"):
        if field == "action":
            return f"{action['verb']} {action['target']}"
        if field == "amount_text" and not action["has_bound"]:
            return "no limit"
    is_nominal = (refund.get("claim") or {}).get("amount_is_nominal")
    return None if field == "amount_text" and is_nominal else refund.get(field)


def _print_claim(refund: dict[str, Any]) -> None:
    if (claim := refund["claim"]) is None:
        return

    def money(minor: int | None) -> Money | None:
        return None if minor is None else Money(minor, refund["currency"])

    unexplained = money(claim["unexplained_amount"])
    _section(
        "Claim", [["order", refund["order"]], ["kind", claim["kind"]], ["unexplained", unexplained]]
    )
    lines = [
        [line["sku"], line["name"], line["quantity"], money(line["value"]), money(line["amount"])]
        for line in claim["lines"]
    ]
    _section("Claimed lines", lines and [["SKU", "NAME", "QUANTITY", "VALUE", "AMOUNT"], *lines])


def _print_decision(decision: dict[str, Any], earlier_facts: dict[str, object]) -> None:
    if decision["verdict"] == "unknown":
        _section("Decision: not known", [[match["message"]] for match in decision["matches"]])
        return
    matches = [
        [
            match["id"],
            match["action"] if match["enforced"] else f"{match['action']} (observed)",
            match["message"],
            f"unknown: {', '.join(match['unknown_facts'])}" if match["unknown_facts"] else "",
            match["error"] or "",
        ]
        for match in decision["matches"]
    ]
    title = f"Decision: {decision['verdict']}, at {decision['at']}"
    _section(f"{title}, under policy {decision['policy_digest'][:12]}", matches or [["No match."]])
    facts = [
        item for item in sorted(decision["facts"].items()) if item not in earlier_facts.items()
    ]
    heading = "Facts that had changed" if earlier_facts else "Its facts"
    _section(heading, [[name, fact_text(fact)] for name, fact in facts])


def _section(title: str, rows: list[Any]) -> None:
    if rows:
        typer.echo(f"\n{title}")
        print_columns(rows, indent="  ")
