"""The processor's table in the config that `init` writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gateway.cli.processor_settings import setting_from
from gateway.cli.sandboxes.stocked import Stocked
from gateway.cli.servers import SANDBOX_PORT
from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.sandbox import ShopSandbox
from gateway.support.text import listed
from gateway.tools.selftest.suite import suite_for


@dataclass(frozen=True, slots=True, kw_only=True)
class FirstProcessor:
    table: Mapping[str, object]
    # What is left to do before `serve`, as part of a sentence.
    to_do: str
    # The secrets to put beside the config, by their files' names.
    files: Mapping[str, str] = field(default_factory=dict)


def in_sandbox(kind: str, gateway_port: int) -> FirstProcessor:
    stocked: Stocked = PROCESSORS[kind].sandbox.load()(ShopSandbox())
    stem = "sandbox" if kind == DEFAULT_KIND else f"sandbox-{kind}"
    files, command = {f"{stem}.key": stocked.api_key}, "refund-gateway sandbox"
    table: dict[str, object] = {
        "kind": kind,
        "api_key": f"file:{stem}.key",
        "base_url": f"http://127.0.0.1:{SANDBOX_PORT}",
    }
    if kind != DEFAULT_KIND:
        files[f"{stem}-webhook.key"] = stocked.webhook_secret
        table |= {"live": False, "webhook_secret": f"file:{stem}-webhook.key", **stocked.settings}
        command += f" --processor {kind} --webhook-url http://127.0.0.1:{gateway_port}/hooks/{kind}"
    return FirstProcessor(table=table, to_do=f"run `{command}`", files=files)


def at_processor(kind: str, *, live: bool) -> FirstProcessor:
    """A setting whose variable is not set is left blank, to be filled in."""
    entry = PROCESSORS[kind]
    table = {"kind": kind, "api_key": f"env:{entry.key_variable}"}
    # Stripe has one address for both modes.
    if not live or kind == DEFAULT_KIND:
        table["base_url"] = suite_for(kind).test_address
    table |= {key: setting_from(variable) for key, variable in entry.setting_variables.items()}
    variables = [value.removeprefix("env:") for value in table.values() if value.startswith("env:")]
    to_do = f"set {listed(variables, 'and')}"
    if blank := [key for key, value in table.items() if not value]:
        to_do = f"fill in {listed(blank, 'and')}, {to_do}"
    return FirstProcessor(table=table, to_do=to_do)
