"""Sends mail over SMTP, on a new connection each time."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid

import aiosmtplib

from gateway.config import Config
from gateway.config.notices import EmailSettings
from gateway.delivery.base import Undelivered
from gateway.support.tomlfile import FileError

_SESSION_SECONDS = 15
_GOODBYE_SECONDS = 1
# Seven bits pass through any relay unchanged.
_POLICY = SMTP.clone(cte_type="7bit")


class Mailer:
    def __init__(self, settings: EmailSettings, password: str | None) -> None:
        """Raises `OSError` if `ca_file` cannot be used."""
        self._settings = settings
        self._password = password
        has_tls = settings.tls_mode != "none"
        self._tls = ssl.create_default_context(cafile=settings.ca_file) if has_tls else None

    def message_id(self, unique: str) -> str:
        return f"<{unique}@{self._settings.sender.domain}>"

    async def send(
        self,
        to: str,
        subject: str,
        text: str,
        html: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Return once the server has taken it. Raises `Undelivered`."""
        sender = self._settings.sender
        message = EmailMessage(_POLICY)
        own = {
            "From": str(sender),
            "To": to,
            "Subject": _one_line(subject),
            "Date": formatdate(usegmt=True),
            "Message-ID": make_msgid(domain=sender.domain),
            # Keeps out-of-office replies, which may quote a link, from being sent.
            "Auto-Submitted": "auto-generated",
            "X-Auto-Response-Suppress": "All",
        }
        for name, value in {**own, **(headers or {})}.items():
            message[name] = value
        message.set_content(text)
        if html:
            message.add_alternative(html, subtype="html")
        async with self._session() as smtp:
            await smtp.send_message(message, sender=sender.addr_spec, recipients=[to])

    async def probe(self) -> str:
        """Connect, log in and offer the sender, but send nothing. Raises `Undelivered`."""
        settings = self._settings
        async with self._session() as smtp:
            await smtp.mail(settings.sender.addr_spec)
            await smtp.rset()
        privacy = "without TLS" if settings.tls_mode == "none" else "over TLS"
        place = f"{settings.host}:{settings.port_number}"
        return f"{place} takes mail from {settings.sender.addr_spec}, {privacy}."

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiosmtplib.SMTP]:
        settings = self._settings
        smtp = aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.port_number,
            username=settings.username,
            password=self._password,
            # The default asks DNS for this machine's name, which can take seconds.
            local_hostname=settings.sender.domain,
            use_tls=settings.tls_mode == "implicit",
            start_tls=settings.tls_mode == "starttls",
            tls_context=self._tls,
        )
        try:
            async with asyncio.timeout(_SESSION_SECONDS):
                await smtp.connect()
                yield smtp
            # The mail has been taken, so a failure here must not send it again.
            with suppress(aiosmtplib.SMTPException, OSError):
                await smtp.quit(timeout=_GOODBYE_SECONDS)
        except (aiosmtplib.SMTPException, OSError) as error:
            raise Undelivered(f"The mail server {_what_happened(error)}.") from None
        finally:
            smtp.close()


def load_mailer(config: Config) -> Mailer | None:
    """Raises `FileError`."""
    if (settings := config.settings.email) is None:
        return None
    secret = settings.password
    password = config.reveal("email.password", secret, str) if secret else None
    try:
        return Mailer(settings, password)
    except OSError:
        problem = f"email.ca_file: {settings.ca_file} is not a readable PEM certificate"
        raise FileError(config.path, problem) from None


def _one_line(text: str) -> str:
    # `=?` would start an encoded word, which could hold anything.
    printable = "".join(char if char.isprintable() else " " for char in text)
    return " ".join(printable.split()).replace("=?", "= ?")


def _what_happened(error: Exception) -> str:
    """Only the server's code is passed on: a spam filter's words can quote a link."""
    cause = error.__cause__ or error
    match error:
        case TimeoutError():
            return "did not answer in time"
        case _ if isinstance(cause, ssl.SSLCertVerificationError):
            return f"has a certificate that cannot be trusted: {cause.verify_message.rstrip('.')}"
        case _ if isinstance(cause, ssl.SSLError):
            return "did not agree on TLS; check email.tls and email.port"
        case aiosmtplib.SMTPAuthenticationError():
            return f"refused the username or password (SMTP {error.code})"
        case aiosmtplib.SMTPRecipientsRefused():
            return f"refused the recipient (SMTP {error.recipients[0].code})"
        case aiosmtplib.SMTPSenderRefused():
            return f"refused the sender (SMTP {error.code})"
        case aiosmtplib.SMTPResponseException():
            return f"refused it (SMTP {error.code})"
        case aiosmtplib.SMTPServerDisconnected():
            return "closed the connection"
        case OSError():
            return "could not be reached"
        case _:
            # The library's own words, as for a server without STARTTLS.
            return f"cannot be used: {str(error).rstrip('.')}"
