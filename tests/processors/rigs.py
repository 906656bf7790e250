"""One adapter and its sandbox, behind the same few words for every processor."""

from datetime import timedelta

from gateway.config.processors import ProcessorSettings
from gateway.domain.ids import new_movement_id
from gateway.domain.money import Money
from gateway.domain.records import Movement
from gateway.domain.requests import Leg, PaymentRef, RefundRequest
from gateway.domain.states import State
from gateway.processors.base import PaymentSearch
from gateway.processors.square import SquareProcessor
from gateway.processors.stripe import StripeProcessor
from gateway.sandbox import SandboxServer, SquareSandbox, StripeSandbox
from tests.helpers.clock import ControlledClock


class Rig:
    def __init__(self, transport):
        self.clock, self._transport = ControlledClock(), transport
        self.sandbox = self.sandbox_class(clock=lambda: self.clock().timestamp())
        self.server = SandboxServer(self.sandbox)

    def __enter__(self):
        self.server.start()
        self.adapter = self.connect(self.sandbox.api_key)
        return self

    def __exit__(self, *_):
        self.server.stop()

    def connect(self, key, **settings):
        kind = self.adapter_class.kind
        given = {"kind": kind, "api_key": "env:UNUSED", "base_url": self.server.url, **settings}
        table = ProcessorSettings.model_validate({k: v for k, v in given.items() if v})
        return self.adapter_class("shop", table, key, self._transport)

    def ago(self, **span):
        return (self.clock() - timedelta(**span)).timestamp()

    def request(self, payment_id, **fields):
        leg = Leg(processor_id="shop", payment_refs=(PaymentRef(id=payment_id, param="id"),))
        return RefundRequest(agent_id="bot", interface="test", legs=(leg,), **fields)

    async def read(self, payment_id):
        request = self.request(payment_id)
        return await self.adapter.read_payment(request, request.legs[0])

    async def found(self, by, value, limit=10):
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
    sandbox_class, adapter_class = StripeSandbox, StripeProcessor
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
    sandbox_class, adapter_class = SquareSandbox, SquareProcessor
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


RIGS = {"square": SquareRig, "stripe": StripeRig}
