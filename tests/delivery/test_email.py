"""The connection to a mail server, and the tables that say where notices go."""

import ipaddress
import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.config import load_config
from gateway.config.advice import advice
from gateway.delivery.base import Undelivered
from gateway.delivery.endpoints import load_endpoints
from gateway.support.tomlfile import FileError
from tests.helpers.mailbox import SENDER, Mailbox

LOGIN = {"username": "refunds", "password": "file:mail.key"}
REMOTE = {"host": "smtp.shop.example", "from": SENDER}
HOOK = {"url": "https://erp.shop.example/hook", "secret": "file:mail.key"}


@pytest.fixture
def configured(deployment):
    (deployment.directory / "mail.key").write_text("the-password")
    return lambda **tables: load_config(deployment.configure(**tables).config_path)


@pytest.fixture
def mailer_for(configured):
    return lambda box, **email: (
        load_endpoints(configured(email=box.settings | email), transport=None).mailer
    )


@pytest.fixture
def tls(tmp_path):
    """A server's context. Its certificate is in ca.pem."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=mail"), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "ca.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "ca.key")
    return context


def check_password(server, session, envelope, mechanism, login):
    return AuthResult(success=login.password == b"the-password", handled=False)


@pytest.mark.parametrize("mode", ["starttls", "implicit"])
async def test_it_logs_in_over_tls(mailer_for, tls, mode):
    options = (
        {"tls_context": tls, "require_starttls": True, "auth_required": True}
        if mode == "starttls"
        else {"implicit_tls": tls, "auth_require_tls": False}
    )
    with closing(Mailbox(authenticator=check_password, **options)) as box:
        mailer = mailer_for(box, tls=mode, ca_file="ca.pem", **LOGIN)

        assert "over TLS" in await mailer.probe()
        assert box.received == []
        await mailer.send("ops@shop.example", "Grüße", "Größe", "<p>Größe</p>")

        [mail] = box.received
        assert (mail.subject, mail.text.strip()) == ("Grüße", "Größe")
        assert mail.message["From"] == f"Refund Gateway <{SENDER}>"


@pytest.mark.parametrize(
    ("email", "problem"),
    [
        ({}, "certificate that cannot be trusted"),
        ({"ca_file": "ca.pem", "password": "file:stripe.key"}, "refused the username or password"),
        ({"ca_file": "ca.pem", "tls": "implicit"}, "did not agree on TLS"),
    ],
)
async def test_a_probe_says_what_is_wrong(mailer_for, tls, email, problem):
    with closing(Mailbox(tls_context=tls, authenticator=check_password)) as box:
        mailer = mailer_for(box, **{"tls": "starttls", **LOGIN, **email})

        with pytest.raises(Undelivered, match=problem):
            await mailer.probe()


async def test_starttls_never_falls_back_to_the_clear(mailer_for):
    with closing(Mailbox()) as box:
        with pytest.raises(Undelivered, match="STARTTLS"):
            await mailer_for(box, tls="starttls").send("ops@shop.example", "Subject", "Text")

        assert box.attempts == 0


async def test_a_subject_cannot_add_a_header(mailer_for):
    with closing(Mailbox()) as box:
        subject = "Hi\r\nBcc: x@shop.example =?utf-8?q?=0D=0ABcc:_y?="
        await mailer_for(box).send("ops@shop.example", subject, "Text")

        [mail] = box.received
        assert (mail.recipients, mail.message["Bcc"]) == (["ops@shop.example"], None)
        assert "\n" not in mail.subject


@pytest.mark.parametrize(
    ("email", "expected"),
    [
        ({}, ("starttls", 587)),
        ({"port": 465}, ("implicit", 465)),
        ({"tls": "Implicit"}, ("implicit", 465)),
        ({"host": "localhost", "port": 1025, **LOGIN}, ("none", 1025)),
    ],
)
def test_tls_is_the_default_beyond_this_machine(configured, email, expected):
    settings = configured(email=REMOTE | email).settings.email

    assert (settings.tls_mode, settings.port_number) == expected


@pytest.mark.parametrize(
    ("tables", "problem"),
    [
        ({"email": REMOTE | LOGIN | {"tls": "none"}}, "password would travel in the clear"),
        ({"email": REMOTE | {"username": "refunds"}}, "give both or neither"),
        ({"email": REMOTE | {"from": "a@b.example, c@d.example"}}, "email.from: write one"),
        ({"email": {"host": "localhost"}}, "email.from: this key is required"),
        ({"email": REMOTE | {"form": SENDER}}, "did you mean `from`"),
        ({"email": REMOTE | {"ca_file": "mail.key"}}, "not a readable PEM"),
        ({"slack": {"bot_token": "env:T", "base_url": "http://slack.example"}}, "in the clear"),
        ({"webhooks": {"erp": HOOK | {"events": "refund.complete"}}}, "`refund.completed`\\?"),
        ({"webhooks": {"erp": HOOK | {"events": ["refunds.*"]}}}, "did you mean `refund.\\*`"),
        ({"webhooks": {"erp": HOOK | {"events": []}}}, "events: is empty"),
        ({"webhooks": {"erp": HOOK}}, "webhooks.erp.secret: must be at least 16"),
    ],
)
def test_a_mistake_in_the_config_is_named(configured, tables, problem):
    with pytest.raises(FileError, match=problem):
        load_endpoints(configured(**tables), transport=None)


def test_doubtful_settings_get_advice(configured):
    config = configured(
        server={"public_url": None},
        email=REMOTE | {"tls": "none"},
        approvers={"finance": {"decision_secret": HOOK["secret"]}},
        webhooks={"erp": HOOK | {"url": "http://erp.shop.example"}},
    )

    said = "\n".join(advice(config))

    assert "approvers.owner will not be told" in said
    assert "anyone on the network can read approval links" in said
    assert "Set server.public_url" in said
    assert "webhooks.erp.url is not https" in said
    assert "whoever holds that can decide as finance" in said
