"""A real SMTP server on loopback that keeps what it is sent."""

import asyncio
import email
import email.policy
import re
import threading
from contextlib import closing
from dataclasses import dataclass
from email.message import EmailMessage

import pytest
from aiosmtpd.smtp import SMTP

from tests.helpers.clock import eventually

SENDER = "refunds@shop.example"


@dataclass
class Mail:
    recipients: list
    message: EmailMessage

    @property
    def subject(self):
        return str(self.message["Subject"])

    @property
    def text(self):
        return self.message.get_body("plain").get_content().replace("\r\n", "\n")

    @property
    def html(self):
        return self.message.get_body("html").get_content()

    @property
    def links(self):
        return re.findall(r"https?://\S+", self.text)


class Mailbox:
    """`options` go to aiosmtpd. `implicit_tls` is a context with which to greet in TLS."""

    def __init__(self, implicit_tls=None, **options):
        self.received = []
        self.reply = "250 OK"
        # Cleared to make the server hang, once it has a message.
        self.answering = threading.Event()
        self.answering.set()
        self.attempts = 0
        self._sessions = []
        self._loop = asyncio.new_event_loop()

        def session():
            self._sessions.append(SMTP(self, hostname="localhost", loop=self._loop, **options))
            return self._sessions[-1]

        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listening = self._loop.create_server(session, "127.0.0.1", 0, ssl=implicit_tls)
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result(10)
        port = self._server.sockets[0].getsockname()[1]
        self.settings = {"host": "127.0.0.1", "port": port, "from": SENDER}

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.attempts += 1
        while not self.answering.is_set():  # noqa: ASYNC110 (it is set from another thread)
            await asyncio.sleep(0.02)
        if self.reply.startswith("250"):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.received.append(Mail(envelope.rcpt_tos, message))
        return self.reply

    def to(self, address):
        return [mail for mail in self.received if address in mail.recipients]

    def wait_for(self, address, count=1):
        """The `count`th mail to this address."""
        return eventually(lambda: self.to(address)[count - 1 :])[0]

    def close(self):
        async def hang_up():
            # `asyncio.Server` leaks a connection that it has just accepted when it is closed.
            self._loop.remove_reader(self._server.sockets[0])
            await _finish_callbacks()
            self._server.close()
            for session in self._sessions:
                if session.transport:
                    session.transport.abort()
            await _finish_callbacks()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await _finish_callbacks()

        asyncio.run_coroutine_threadsafe(hang_up(), self._loop).result(10)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _finish_callbacks():
    """Opening or closing a connection takes a few turns of the loop, however long those are."""
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.fixture
def mailbox(deployment):
    """The deployment's `[email]`, with an address for each approver. Ask before `gateway`."""
    with closing(Mailbox()) as mailbox:
        approvers = {name: {"email": f"{name}@shop.example"} for name in ("finance", "owner")}
        deployment.configure(email=mailbox.settings, approvers=approvers)
        yield mailbox
