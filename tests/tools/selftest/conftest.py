import json
import signal
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from gateway.registry import PROCESSORS
from gateway.sandbox import AdyenSandbox, PayPalSandbox, SandboxServer, SquareSandbox, StripeSandbox

KEYS = {
    "stripe": "sk_test_51SelfTest0123456789",
    "square": "square_sandbox_token",
    "paypal": "paypal_sandbox_secret",
    "adyen": "adyen_sandbox_key",
}
VARIABLES = {kind: entry.key_variable for kind, entry in PROCESSORS.items()}


@dataclass
class Run:
    output: str
    report: dict

    def with_status(self, status):
        """The reason of each, by the check's name."""
        return {c["name"]: c["reason"] for c in self.report["checks"] if c["status"] == status}


@pytest.fixture
def kind():
    return "stripe"


@pytest.fixture
def sandbox(kind):
    if kind == "square":
        return SquareSandbox(settle_seconds=2)
    fakes = {"stripe": StripeSandbox, "paypal": PayPalSandbox, "adyen": AdyenSandbox}
    return fakes[kind](KEYS[kind])


@pytest.fixture
def address(sandbox, kind, monkeypatch):
    """The sandbox's, which is also the default, so that no mistake can lead off this machine."""
    with SandboxServer(sandbox) as server:
        for entry in PROCESSORS.values():
            suite = replace(entry.selftest.load(), test_address=f"{server.url}/default")
            monkeypatch.setattr(f"gateway.{entry.selftest.where.replace(':', '.')}", suite)
            monkeypatch.delenv(entry.key_variable, raising=False)
        monkeypatch.setenv("PAYPAL_CLIENT_ID", "paypal_sandbox_client")
        monkeypatch.setenv("ADYEN_MERCHANT_ACCOUNT", "SandboxShop")
        monkeypatch.delenv("ADYEN_HMAC_KEY", raising=False)
        yield server.url


@pytest.fixture
def command(cli, address):
    """The command takes over the signals that stop it, which must then be given back."""
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.getsignal(number) for number in stops}
    yield lambda *arguments, exits: cli("selftest", *arguments, exits=exits).output
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def selftest(command, kind, address, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLES[kind], KEYS[kind])

    def run(*only, exits, wait=30):
        options = [word for name in only for word in ("--only", name)]
        output = command(
            "--processor", kind, "--base-url", address, "--wait", wait, *options, exits=exits
        )
        return Run(output, json.loads((tmp_path / "selftest-report.json").read_text()))

    return run


@pytest.fixture
def tamper(sandbox, monkeypatch):
    """Make the sandbox misread each request, or change each object in its answers."""

    def install(request=lambda request: request, each_object=lambda found: None):
        receive = sandbox.receive

        def hook(found):
            each_object(found)
            return found

        def tampered(sent):
            exchange = receive(request(sent))

            def finish():
                answer = exchange.finish()
                body = json.dumps(json.loads(answer.body, object_hook=hook)).encode()
                return replace(answer, body=body)

            return SimpleNamespace(delay_seconds=exchange.delay_seconds, finish=finish)

        monkeypatch.setattr(sandbox, "receive", tampered)

    return install
