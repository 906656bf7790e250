"""All that the self-test has for one kind of processor. The registry leads to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.registry import PROCESSORS
from gateway.tools.selftest.checks import Check
from gateway.tools.selftest.till import Till


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite:
    till: type[Till]
    checks: Sequence[Check]
    test_address: str
    # Which key has every permission that the checks need.
    key_advice: str
    # Why a key was refused as live, in words that follow "the key".
    when_live: str
    # For a kind whose keys do not tell: a word that its fake's key has, and no real one. On a
    # loopback address it stands for `live = false`. The address alone may be a tunnel.
    fake_key_mark: str | None = None
    # Settings that the gateway on trial has, whatever a config says.
    settings: Mapping[str, object] = field(default_factory=dict)
    # For the summary, where a pass would otherwise be taken for more than it is.
    caveat: str | None = None


def suite_for(kind: str) -> Suite:
    suite: Suite = PROCESSORS[kind].selftest.load()
    return suite
