"""`ledger restore`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import common
from gateway.cli.common import DEFAULT_CONFIG, ConfigOption, JsonOption
from gateway.cli.ledger import print_report, report_as_json, signer_of
from gateway.domain.time import iso, system_clock
from gateway.registry import PROCESSORS
from gateway.support import terminal
from gateway.support.text import counted, printable

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.ledger.admin.losses import Loss
    from gateway.ledger.admin.restore import Restored

_WHY_UNKNOWN = {
    "missing": "There was no ledger to compare the backup with.",
    "damaged": "The replaced ledger is damaged, or does not verify.",
    "diverged": "The replaced ledger does not descend from this backup.",
    "restored": "The replaced ledger had itself been restored, and lacks what was lost then.",
}
_TO_CHECK = (
    "Store credit: find in your checkout what was spent, issued and revoked.",
    "Agents: freeze again any that was frozen.",
    "Holds: one that was decided is open again. See `approvals list`.",
    "Returns: enter again those that were opened, received or inspected.",
    "A processor that cannot be read: look there for new disputes, and refunds not yet booked.",
    "Personal data: repeat each `customers erase`.",
)
_HEADINGS = {
    "credits": "Store credit that was issued, with what was left to spend. Issue that again.",
    "redemptions": "Redemptions. Those of credit that the backup has were put back.",
    "revocations": "Revocations. Those of credit that the backup has were put back.",
    "freezes": "Freezes. Agents that were still frozen are frozen again, and none is unfrozen.",
    "returns": "Returns and inspections. Enter them again.",
    "holds": "Holds. They are gone: if one was not paid, its agent must ask again.",
    "decisions": "Decisions. A hold that the backup has is open again: see `approvals list`.",
    "erasures": "Erasures. The personal data is back: run `customers erase` again.",
    "other": "Flags and webhook endpoints. Make these changes again.",
}


def restore(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="From `ledger backup`.")],
    lost_key: Annotated[
        bool, typer.Option("--lost-key", help="Accept a backup whose signing key is gone.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Replace the ledger with a backup, and say what was lost. Stop the gateway first.

    The replaced ledger is kept. Store credit stays frozen until `credit release`.
    """
    from gateway.ledger.admin import restore as restoring

    loaded = common.load_settings(config)
    with common.clear_errors():
        url = loaded.database_url()
        order = restoring.Order(
            backup=backup,
            signer=signer_of(loaded),
            actor=common.operator(),
            now=system_clock(),
            is_key_lost=lost_key,
        )
        try:
            restored = restoring.restore(order, loaded.settings.server.data_dir, url)
        except restoring.BadBackup as refusal:
            if as_json:
                terminal.print_json(
                    {"restored": False, "verification": report_as_json(refusal.report)}
                )
            else:
                print_report(refusal.report)
            advice = "Try an older backup."
            if restoring.lacks_only_its_key(refusal.report):
                advice = (
                    "Put the signing key back if it is missing, or list the earlier public key if "
                    "it was rotated. If you have neither, pass --lost-key."
                )
            common.fail(f"{backup} does not verify, so nothing was restored. {advice}")
    awaited = list(_awaited(loaded, restored))
    if as_json:
        terminal.print_json(_summary(restored) | {"waits_for": awaited})
    else:
        _describe(backup, restored, "the schema " if url else "")
        _describe_waits(awaited)


def _awaited(config: "Config", restored: "Restored") -> Iterator[dict[str, str | None]]:
    """The processors that list late. No key is at hand, so their classes are asked."""
    from gateway.processors.base import ListsLate
    from gateway.processors.event_store import ImportsReports

    for name, settings in config.settings.processors.items():
        adapter = PROCESSORS[settings.kind].adapter.load()
        if issubclass(adapter, ListsLate):
            since = iso(restored.synced_through.get(name) or restored.ends_at or system_clock())
            command = f"import-report FILE --processor {name} --from {since} --to now"
            run = command if issubclass(adapter, ImportsReports) else None
            yield {"processor": name, "since": since, "run": run}


def _describe_waits(awaited: list[dict[str, str | None]]) -> None:
    for one in awaited:
        _say(
            "",
            f"{one['processor']} lists its refunds late, and those since {one['since']} count in "
            "no cap until it has. Till then nothing is sent to it, nor under a cap that spans it.",
        )
        if one["run"]:
            _say(
                "Generate a report from then to the present, check that it has the last refunds "
                "that were sent, and run:",
                f"  refund-gateway {one['run']}",
            )
        else:
            _say("That can take some hours. There is nothing to run.")


def _summary(restored: "Restored") -> dict[str, object]:
    findings = restored.findings
    return {
        "restored": True,
        "backup_entry": restored.entry,
        "backup_ends_at": restored.ends_at and iso(restored.ends_at),
        "replaced": findings.replaced,
        "damage": findings.damage,
        "kept_in": restored.kept_in,
        "lost_is_complete": findings.replaced not in _WHY_UNKNOWN,
        "lost": {
            topic: [_loss(loss) for loss in findings.losses if loss.topic == topic]
            for topic in _HEADINGS
        },
        "put_back": {
            "frozen_agents": findings.frozen_agents,
            "redemptions": [keyed.redemption.id for _, keyed in findings.redemptions],
            "revocations": findings.revoked_credits,
        },
        "frozen_credits": restored.frozen_credits,
    }


def _loss(loss: "Loss") -> dict[str, object]:
    return {
        "at": iso(loss.at),
        "kind": loss.kind,
        "id": loss.id,
        "amount": loss.amount and loss.amount.minor,
        "currency": loss.amount and loss.amount.currency,
        "of": loss.of,
    }


def _describe(backup: Path, restored: "Restored", place: str) -> None:
    from gateway.ledger.movements import ALL_AGENTS

    findings = restored.findings
    ends = iso(restored.ends_at) if restored.ends_at else "the ledger's beginning"
    _say(f"Restored {backup}. Its journal ends at {ends}, with entry {restored.entry}.")
    if restored.kept_in:
        _say(f"The replaced ledger is kept in {place}{restored.kept_in}. It holds personal data.")

    if why := _WHY_UNKNOWN.get(findings.replaced):
        _say("", why, *([f"  {findings.damage}"] if findings.damage else []))
        _say(f"What happened after {ends} is {'partly ' * bool(findings.losses)}unknown. Check:")
        _say(*(f"  - {line}" for line in _TO_CHECK))
    elif not findings.losses:
        _say("", "No credit, redemption, freeze, return, hold, decision or erasure was lost.")
    if findings.losses:
        _say("", "The replaced ledger has these, which the backup lacks.")
    for topic, heading in _HEADINGS.items():
        rows = [
            (iso(loss.at), loss.kind.replace("_", " "), loss.id, loss.amount or "", loss.of or "")
            for loss in findings.losses
            if loss.topic == topic
        ]
        if rows:
            _say("", heading)
            terminal.print_columns(rows, indent="  ")

    _say("")
    if agents := ["all agents" if one == ALL_AGENTS else one for one in findings.frozen_agents]:
        _say(f"Frozen again: {', '.join(agents)}.")
    if restored.frozen_credits:
        _say(
            f"Frozen until released: {counted(restored.frozen_credits, 'store credit')}. "
            "See `credit list --frozen`, then `credit release`."
        )
    _say("Start the gateway. What was paid at a processor then comes back from there.")


def _say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))
