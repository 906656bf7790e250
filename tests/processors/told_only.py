"""The least adapter for a processor shaped like Adyen, which can be asked nothing.

It acknowledges a refund without saying how it went. All else is learnt from webhooks.
"""

import hmac
import json
from datetime import datetime, timedelta

from gateway.domain.errors import BadSignature, NotFound
from gateway.domain.money import Money, total
from gateway.domain.payments import Payment, ProcessorRefund
from gateway.domain.records import ProcessorCall, ProcessorReply
from gateway.domain.states import PAID, State
from gateway.processors.base import (
    Accepted,
    Capabilities,
    RefundEvent,
    RefundPage,
    RemoteRefund,
    Unknown,
)

# The first that has been heard of decides, so the order in which events arrive does not.
_STATES = {"REFUND_FAILED": State.FAILED, "REFUND": State.SUCCEEDED, "RECEIVED": State.PENDING}
_KEPT = ("code", "payment", "refund", "tag", "amount", "currency", "at")


def signature(body, secret):
    return hmac.digest(secret.encode(), body, "sha256").hex()


class Acquirer:
    """The far end, which takes refunds and says nothing."""

    def __init__(self):
        self.refunds, self.loses_answers = [], False

    def take(self, body):
        self.refunds.append(json.loads(body) | {"refund": f"R{len(self.refunds) + 1}"})
        return None if self.loses_answers else self.refunds[-1]


class ToldOnlyProcessor:
    kind, is_live, timeout = "told-only", False, timedelta(seconds=5)
    capabilities = Capabilities(reads_refunds=True)

    def __init__(self, name, acquirer):
        self.id, self._acquirer = name, acquirer

    def use_event_store(self, store):
        self._store = store

    def recognises(self, payment_id):
        return payment_id.startswith("PSP")

    def check_payable(self, amount):
        pass

    def prepare(self, request, payment, amount, tag):
        fields = {"payment": payment.id, "amount": amount.minor, "currency": amount.currency}
        body = json.dumps(fields | {"tag": tag})
        return ProcessorCall(path="/refunds", body=body, account=None, api_version="1")

    async def send(self, movement):
        if not (answer := self._acquirer.take(movement.call.body)):
            return Unknown("There was no answer.")
        event = answer | {"code": "RECEIVED", "at": movement.sent_at.isoformat()}
        await self._note(event)
        return Accepted(_refund([event]), ProcessorReply(status=200, body=json.dumps(answer)))

    async def read_webhook(self, headers, body, secret, url, now):
        if not hmac.compare_digest(headers.get("signature", ""), signature(body, secret)):
            raise BadSignature("The signature does not match.")
        event = json.loads(body)
        event_id = await self._note(event)
        refund_id = event.get("refund")
        return (
            [RefundEvent(event_id=event_id, account=None, refund_id=refund_id)] if refund_id else []
        )

    async def read_payment(self, request, leg):
        ref = leg.payment_refs[0]
        events = await self._about(ref.id)
        paid = next((event for event in events if event["code"] == "AUTHORISATION"), None)
        if paid is None:
            raise NotFound(f"No webhook has told of a payment {ref.id}.", param=ref.param)
        refunds, currency = _refunds(events), paid["currency"]
        return Payment(
            processor_id=self.id,
            id=ref.id,
            captured=Money(paid["amount"], currency),
            refunded=total((one.amount for one in refunds if one.state in PAID), currency),
            created_at=datetime.fromisoformat(paid["at"]),
            refunds=refunds,
        )

    async def find_refund(self, movement):
        for refund in _refunds(await self._about(movement.payment_id)):
            if refund.movement_id == movement.id:
                return Accepted(refund, ProcessorReply(status=200, body="{}"))
        return None

    async def read_refund(self, refund_id, account):
        if not (events := await self._about(refund_id)):
            return None
        reply = ProcessorReply(status=200, body="{}")
        return RemoteRefund(refund=_refund(events), reply=reply, payment_id=events[0]["payment"])

    async def list_refunds(self, account, since, until, cursor):
        return RefundPage([], None)

    async def _note(self, event):
        event_id = f"{event['code']}:{event.get('refund') or event['payment']}"
        text = json.dumps({name: event.get(name) for name in _KEPT})
        for subject in filter(None, (event["payment"], event.get("refund"))):
            await self._store.add(subject, event_id, text)
        return event_id

    async def _about(self, subject):
        return [json.loads(text) for text in await self._store.about(subject)]


def _refunds(events):
    ids = sorted({event["refund"] for event in events if event["refund"]})
    return tuple(_refund([event for event in events if event["refund"] == one]) for one in ids)


def _refund(events):
    event = min(events, key=lambda event: list(_STATES).index(event["code"]))
    return ProcessorRefund(
        id=event["refund"],
        amount=Money(event["amount"], event["currency"]),
        state=_STATES[event["code"]],
        created_at=min(datetime.fromisoformat(event["at"]) for event in events),
        movement_id=event["tag"],
    )
