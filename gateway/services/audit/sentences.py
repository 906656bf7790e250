"""What each kind of journal entry says, in words: for a timeline, the log and the evidence."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gateway.domain import action_wording
from gateway.domain.actions import VERBS
from gateway.domain.kinds import Kind
from gateway.domain.money import Money
from gateway.ledger import journal
from gateway.ledger.journal import Entry
from gateway.ledger.movements import ALL_AGENTS
from gateway.support.text import counted

_VERDICTS = {"allow": "allowed", "step_up": "needs approval", "deny": "denied"}
# Each is filled in from the entry's detail.
_WORDS = {
    "sending": "Reserved, and sent",
    "resent": "Sent again under the same key",
    "unknown": "The processor did not confirm it",
    "pending": "Accepted by the processor",
    "succeeded": "Paid",
    "expired": "Expired with no decision",
    "repeated": "Asked again, and nothing more was sent",
    "recovered": "Found at the processor, and put back in the ledger",
    "lapsed": "The yes of {approver} lapsed",
    "link_made": "Made an approval link for {approver}",
    "alert_seen": "Its alert was marked as seen",
    "delivery_resent": "A notice was sent again",
    "cancellation_asked": "Asked the processor to cancel it",
    "bypassed": "Found a refund that was made outside the gateway",
    "bypass_withdrawn": "A refund that seemed to be from outside proved to be the gateway's own",
    "flagged": "Flagged the payment {payment}",
    "unflagged": "Removed the flag on the payment {payment}",
    "out_of_scope": "The scoped key {key} named another customer's {object}",
    "credits_frozen": "Froze all store credit",
    "restored": "Restored the ledger from a copy",
    "report_imported": "Imported the report {digest:.12} of {processor}, for {from} to {to}",
    "webhook_added": "Added the webhook endpoint {id}",
    "webhook_removed": "Removed the webhook endpoint {id}",
    "key_added": "Added the key {key} for {holder}",
    "key_removed": "Removed the key {key} of {holder}",
    "key_rotated": "Replaced the signing key with {successor}",
    "config_recorded": "First record of the config. Any from before is not known",
    "config_adopted": "Took up the config that another process had recorded",
    "policy_recorded": "Kept the text of the policy {digest:.12}",
}
_WRITE_OUTCOMES = {
    "made": "was made",
    "refused": "was refused",
    "not_sent": "was never sent",
    "unknown": "may or may not have been made",
}
_CAUSES = {"start": "At a start", "signal": "On a signal", "reload": "On a reload"}
_CHANNELS = {
    "link": "On the approval page",
    "console": "In the console",
    "api": "Through the API",
    "mcp": "Through MCP",
    "slack": "In Slack",
    "signed_decision": "From another system",
    "command_line": "On the command line",
}
_PROOFS = {
    "approval_link": "by whoever held the link",
    "key": "with a key",
    "sign_in_link": "signed in by a mailed link",
    "sso": "signed in by single sign-on",
    "access_token": "with an access token of the client",
    "slack_user": "as a Slack member",
    "decision_secret": "signed with the approver's secret",
    "system_user": "by the account's own word",
}
# A person's acts, which earlier releases recorded with no channel.
_ACTS = {
    *("approved", "rejected", "escalated", "overridden", "resolved", "cancelled"),
    *("cancellation_asked", "frozen", "unfrozen", "erased", "flagged", "unflagged", "restored"),
    *("credits_frozen", "credit_released", "credit_revoked", "credit_redeemed"),
    *("return_completed", "return_rejected"),
}


@dataclass(frozen=True, slots=True)
class Sentence:
    actor: str
    text: str
    # Another request that the text ends by naming.
    other_id: str | None = None
    # The channel, and how the person was identified.
    how: str | None = None
    # One for each setting.
    lines: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"{self.text} {self.other_id}" if self.other_id else self.text
        return f"{text}. {self.how}" if self.how else text


def tell(entry: Entry, *, is_split: bool = False) -> Sentence:
    """An entry that is not as its kind should be is still listed, by that kind."""
    try:
        text, other_id = _text(entry, is_split), None
        if entry.kind == "overridden":
            other_id = entry.detail.get("by") or entry.detail["overrides"]
        return Sentence(entry.actor, text, other_id, _how(entry), tuple(_lines(entry)))
    except (AttributeError, LookupError, TypeError, ValueError):
        return Sentence(entry.actor, _plain(entry.kind))


def tell_story(entries: Iterable[Entry], *, is_split: bool) -> Iterator[tuple[Entry, Sentence]]:
    """One request's entries in order, where a denial or a new value is told from those before."""
    recheck: Mapping[str, Any] = {}
    value: Money | None = None
    for entry in entries:
        sentence = tell(entry, is_split=is_split)
        if (value or "verb" in entry.detail) and entry.detail.get("movements"):
            was, value = value, _money(entry.detail["movements"][0])
            if was and was != value:
                change = f"Its value had {'risen' if value.minor > was.minor else 'fallen'}"
                sentence = replace(
                    sentence, text=f"{sentence.text}. {change} from {was} to {value}"
                )
        if entry.kind == "rechecked":
            recheck = entry.detail
        elif entry.kind == "denied":
            if recheck.get("verdict") == "deny":
                sentence = replace(sentence, text=f"Denied by the recheck{_rules(recheck)}")
            # Earlier releases put it down to the approver, and left out their yes.
            role, _, name = entry.actor.partition(":")
            if role == "approver":
                sentence = Sentence(journal.GATEWAY, f"{sentence.text}, after a yes from {name}")
        yield entry, sentence


def _text(entry: Entry, is_split: bool) -> str:
    detail = entry.detail
    legs = detail.get("movements", [])
    if text := _of_action(entry):
        return text
    match entry.kind:
        case "requested":
            return f"Asked: {_VERDICTS[detail['verdict']]}{_rules(detail)}"
        case "rechecked":
            denial = f": denied{_rules(detail)}" if detail["verdict"] == "deny" else ""
            return f"Checked again on fresh facts{denial}"
        case "approved":
            return f"Approved {_money(detail)}"
        case "reduced":
            return f"Reduced to {_money(legs[0])}"
        case "escalated":
            return f"Escalated to {', '.join(detail['to'])}"
        case "overridden":
            return "Overridden by" if "by" in detail else "Made to override"
        case "resolved":
            return f"Resolved as {'paid' if detail['paid_as'] else 'not paid'}"
        case "frozen" | "unfrozen":
            whom = "all agents" if detail["agent"] == ALL_AGENTS else detail["agent"]
            return f"{'Froze' if entry.kind == 'frozen' else 'Unfroze'} {whom}"
        case "erased":
            what = (counted(detail[f"{noun}s"], noun) for noun in ("request", "return", "remark"))
            return f"Erased personal data from {', '.join(what)}"
        case "config_changed":
            unchecked = ". Secrets were not compared, as the signing key is another"
            caveat = unchecked if "secrets_compared" in detail else ""
            return f"Changed {counted(len(detail['changes']), 'setting')}{caveat}"
        case "policy_changed":
            policies = detail["policies"].items()
            return f"Now in force: {', '.join(f'{name} {one:.12}' for name, one in policies)}"
        case "write_asked":
            route = detail["route"].replace("{id}", detail.get("object", "{id}"))
            setting = f", with {', '.join(detail['parameters'])}" if detail["parameters"] else ""
            return f"Asked for the write {detail['write']}: {route}{setting}"
        case "write_ended":
            status = f" (HTTP {detail['status']})" if "status" in detail else ""
            return f"The write {detail['write']} {_WRITE_OUTCOMES[detail['outcome']]}{status}"
    text = _WORDS[entry.kind].format_map(detail) if entry.kind in _WORDS else _plain(entry.kind)
    if len(legs) == 1 and (is_split or entry.request_id is None):
        return f"{text}: {_money(legs[0])} on {legs[0]['payment']}"
    subject = detail.get("return") or detail.get("credit")
    return f"{text}: {subject}" if subject else text


def _of_action(entry: Entry) -> str | None:
    """Only where a refund's words would be untrue, or would not say what was done."""
    detail, legs = entry.detail, entry.detail.get("movements", [])
    if detail.get("is_half_done"):
        return "The subscription was cancelled, and its refund was not paid"
    if "verb" not in detail:
        is_done = entry.kind == "succeeded" and legs[0]["processor_refund_id"] == legs[0]["id"]
        return "Carried out" if is_done else None
    verb = VERBS[detail["verb"]]
    if entry.kind == "resolved" and verb.moves is Kind.ACTION:
        return f"Resolved as {'carried out' if detail['paid_as'] else 'not carried out'}"
    if entry.kind not in ("requested", "approved", "recovered"):
        return None
    worth = action_wording.worth(_money(legs[0] if legs else detail), has_bound=detail["has_bound"])
    deed = f"to {verb.phrase} ({detail['target']}), {worth}"
    if entry.kind == "requested":
        return f"Asked {deed}: {_VERDICTS[detail['verdict']]}{_rules(detail)}"
    if entry.kind == "approved":
        return f"Approved the request {deed}"
    return f"{_WORDS['recovered']}: a request {deed}"


def _how(entry: Entry) -> str | None:
    detail, parts = entry.detail, []
    if "via" in detail:
        parts.append(f"{_CAUSES[detail['via']]}, at {detail['host']}")
    if known := detail.get("provenance"):
        channel, proof = known["channel"], known["identified_by"]
        which = f" ({known['credential']})" if "credential" in known else ""
        parts.append(f"{_CHANNELS.get(channel, channel)}, {_PROOFS.get(proof, proof)}{which}")
    elif entry.kind in _ACTS and entry.actor.startswith(("approver:", "operator:")):
        parts.append("The channel was not recorded")
    elif entry.kind == "signed_in":
        parts.append(f"By {detail['by']}")
    return ". ".join(parts) or None


def _lines(entry: Entry) -> Iterator[str]:
    if entry.kind == "policy_recorded":
        yield from (f"{name} = {_value(value)}" for name, value in entry.detail["text"].items())
    for change in entry.detail.get("changes", ()):
        name, old, new = change["setting"], _value(change["old"]), _value(change["new"])
        if entry.kind == "config_recorded":
            yield f"{name} = {new}"
        elif change.get("hidden_part_changed"):
            yield f"{name}: changed in what is not shown of {new}"
        else:
            yield f"{name}: from {old} to {new}"


def _value(value: object) -> str:
    if isinstance(value, str):  # Escapes would obscure a condition.
        return f"`{value}`"
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _rules(detail: Mapping[str, Any]) -> str:
    return f" ({', '.join(detail['rules'])})" if detail.get("rules") else ""


def _money(detail: Mapping[str, Any]) -> Money:
    return Money(detail["amount"], detail["currency"])


def _plain(kind: str) -> str:
    return kind.replace("_", " ").capitalize()
