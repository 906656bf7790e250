"""One adapter and its sandbox, behind the same few words for every processor."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from gateway.config.processors import ProcessorSettings
from gateway.domain.ids import new_movement_id
from gateway.domain.money import Money
from gateway.domain.records import Movement
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.states import State
from gateway.ledger.event_store import LedgerEventStore
from gateway.ledger.opening import open_ledger
from gateway.processors.base import PaymentSearch
from gateway.processors.connecting import make_adapter
from gateway.processors.event_store import UsesEventStore
from gateway.processors.transport import DirectTransport
from gateway.sandbox import AdyenSandbox, PayPalSandbox, SandboxServer, SquareSandbox, StripeSandbox
from tests.helpers.clock import ControlledClock

HOOK_URL = "https://gateway.example.com/hooks/shop"
HOOK_SECRET = "0123456789ABCDEF" * 2


class Rig:
    # How often a 401 has to be answered before the adapter gives up.
    tries_a_key = 1
    has_unreferenced_refunds = True

    def __init__(self, transport, ledger=None):
        self.clock, self._transport, self.ledger = ControlledClock(), transport, ledger
        self.sandbox = self.sandbox_class(clock=lambda: self.clock().timestamp())
        self.server = SandboxServer(self.sandbox)

    def __enter__(self):
        self.server.start()
        self.adapter = self.connect(self.sandbox.api_key, **self.test_mode)
        return self

    def __exit__(self, *_):
        self.server.stop()

    @property
    def test_mode(self):
        """What says that it is a test account, if its key does not."""
        return {}

    def settings(self):
        return {}

    def connect(self, key, **settings):
        given = {"kind": self.kind, "api_key": "env:UNUSED", "base_url": self.server.url}
        given |= self.settings() | settings
        table = ProcessorSettings.model_validate({k: v for k, v in given.items() if v is not None})
        adapter = make_adapter("shop", table, key, self._transport, self.clock)
        if isinstance(adapter, UsesEventStore):
            adapter.use_event_store(LedgerEventStore(self.ledger, "shop"))
        return adapter

    def paid(self, payment_id=None):
        return len(self.sandbox.refunds(payment_id))

    async def hear(self):
        """Deliver whatever the adapter has to be told, since it cannot ask."""

    async def read_webhook(self, hook, body=None):
        headers = {name.lower(): value for name, value in hook.headers.items()}
        body, now = body or hook.body, self.clock()
        return await self.adapter.read_webhook(headers, body, HOOK_SECRET, HOOK_URL, now)

    def ago(self, **span):
        return (self.clock() - timedelta(**span)).timestamp()

    def request(self, payment_id, **fields):
        leg = Leg(processor_id="shop", payment_refs=(PaymentRef(id=payment_id, param="id"),))
        return RefundRequest(agent_id="bot", interface="test", legs=(leg,), **fields)

    async def read(self, payment_id):
        await self.hear()
        request = self.request(payment_id)
        return await self.adapter.read_payment(request, request.legs[0])

    async def found(self, by, value, limit=10):
        await self.hear()
        search = PaymentSearch(by=by, value=value, limit=limit)
        return [one.id for one in (await self.adapter.find_payments(search, None)).payments]

    async def reserve(self, payment_id, minor, **fields):
        """The movement that the pipeline would hand to `send`."""
        payment, request = await self.read(payment_id), self.request(payment_id, **fields)
        amount, tag = Money(minor, payment.currency), new_movement_id("bot", self.clock())
        return Movement(
            id=tag,
            request_id=tag,
            kind=request.kind,
            agent_id="bot",
            processor_id="shop",
            account=None,
            payment_id=payment.id,
            payment_alias=payment.alias,
            payer_key="",
            email_key=None,
            content_digest="",
            wanted_the_rest=False,
            asked=amount,
            amount=amount,
            state=State.SENDING,
            created_at=self.clock(),
            call=self.adapter.prepare(request, payment, amount, tag),
        )


class StripeRig(Rig):
    kind, sandbox_class = "stripe", StripeSandbox
    payment_path, unknown_id = "/v1/charges/*", "ch_missing"

    def pay(self, amount, currency="USD", *, order=None, pending=False, settled=True, **payer):
        return self.sandbox.add_charge(
            amount,
            currency,
            captured=settled,
            metadata=order and {"order_id": order},
            refund_status="pending" if pending else "succeeded",
            **payer,
        )["id"]

    def fail(self, refund):
        self.sandbox.set_refund_status(refund, "failed")

    def forbid_refunds(self):
        self.sandbox.set_permission("refund", "read")
        return "Refunds: Write"


class SquareRig(Rig):
    kind, sandbox_class = "square", SquareSandbox
    payment_path, unknown_id = "/v2/payments/*", "M" * 29

    def pay(self, amount, currency="USD", *, order=None, pending=False, settled=True, **payer):
        return self.sandbox.add_payment(
            amount,
            currency,
            status="COMPLETED" if settled else "APPROVED",
            reference_id=order,
            refund_status="PENDING" if pending else "COMPLETED",
            **payer,
        )["id"]

    def fail(self, refund):
        self.sandbox.set_refund_status(refund, "FAILED")

    def forbid_refunds(self):
        self.sandbox.revoke_scope("PAYMENTS_WRITE")
        return "PAYMENTS_WRITE"


class PayPalRig(Rig):
    kind, sandbox_class = "paypal", PayPalSandbox
    payment_path, unknown_id = "/v2/payments/captures/*", "M" * 17
    test_mode = {"live": False}  # noqa: RUF012
    tries_a_key = 2
    has_unreferenced_refunds = False

    def settings(self):
        return {"client_id": self.sandbox.client_id}

    def pay(self, amount, currency="USD", *, order=None, pending=False, settled=True, **payer):
        return self.sandbox.add_capture(
            amount,
            currency,
            status="COMPLETED" if settled else "PENDING",
            invoice_id=order,
            refund_status="PENDING" if pending else "COMPLETED",
            **payer,
        )["id"]

    def fail(self, refund):
        self.sandbox.set_refund_status(refund, "FAILED")

    def forbid_refunds(self):
        self.sandbox.revoke_scope("refunds")
        return "Accept payments"


class AdyenRig(Rig):
    kind, sandbox_class = "adyen", AdyenSandbox
    payment_path, unknown_id = None, "M" * 16
    test_mode = {"live": False}  # noqa: RUF012

    def __init__(self, transport, ledger, password_file):
        super().__init__(transport, ledger)
        self.sandbox.webhook_password = "thePassword"
        password_file.write_text(self.sandbox.webhook_password)
        self._password_file = password_file

    def settings(self):
        return {
            "merchant_account": self.sandbox.merchant_account,
            "webhook_secret": "env:UNUSED",
            "webhook_password": f"file:{self._password_file}",
        }

    def pay(self, amount, currency="USD", *, order=None, pending=False, settled=True, **payer):
        payment = self.sandbox.add_payment(
            amount, currency, reference=order, refused=not settled, **payer
        )
        return payment["id"]

    def fail(self, refund):
        self.sandbox.set_refund_status(refund, "failed")

    def paid(self, payment_id=None):
        return sum(one["status"] != "rejected" for one in self.sandbox.refunds(payment_id))

    async def hear(self):
        if events := self.sandbox.take_events():
            await self.read_webhook(self.sandbox.sign(self.sandbox.batch(events), HOOK_SECRET))

    def forbid_refunds(self):
        self.sandbox.revoke_role()
        return "Merchant PAL Webservice role"


RIGS = {rig.kind: rig for rig in (StripeRig, SquareRig, PayPalRig, AdyenRig)}


@asynccontextmanager
async def open_rig(kind, directory):
    async with AsyncExitStack() as stack:
        transport, more = await stack.enter_async_context(DirectTransport()), ()
        if kind == "adyen":
            more = await stack.enter_async_context(open_ledger(directory)), directory / "password"
        yield stack.enter_context(RIGS[kind](transport, *more))
