"""The self-test's own line to a processor: it makes payments, and reads what is held."""

import asyncio
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, NoReturn

import httpx

from gateway.support.http import NoAnswer, exchange
from gateway.tools.selftest.checks import Blocked, Failed, NotPassed, Patience, Skipped, persist
from gateway.tools.selftest.target import Target

RefundState = Literal["pending", "succeeded", "failed"]

_CALL_SECONDS = 30
# With the gateway's own calls, this keeps under the 25 a second that Stripe's test mode allows.
_CALLS_AT_ONCE = 2
_NO_ANSWER = 0
_TRY_AGAIN = (_NO_ANSWER, 409, 429, 500, 502, 503, 504)


class Json(dict[str, Any]):
    """An object in an answer. A check that reads a field which is not there has failed."""

    def __missing__(self, name: str) -> NoReturn:
        raise Failed(f"The {self.get('object', 'answer')} has no `{name}`.")


class Rejected(Failed):
    """The processor refused a call."""

    def __init__(self, answer: "Answer") -> None:
        super().__init__(answer.summary)
        self.answer = answer


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    body: Json
    # The call and its result, in words.
    summary: str
    # The call was badly put, so its refusal says nothing of the payment or the account.
    is_about_form: bool = False

    def accepted(self) -> Json:
        if self.status not in (200, 201):
            raise Rejected(self)
        return self.body


class Tender(Enum):
    """How a test payment behaves."""

    CARD = auto()
    DISPUTED_CARD = auto()
    SLOW_TO_REFUND = auto()
    AUTHORISED_ONLY = auto()
    BANK_DEBIT = auto()


@dataclass(frozen=True, slots=True)
class Buyer:
    id: str
    email: str


@dataclass(frozen=True, slots=True)
class Sale:
    id: str
    amount: int
    buyer: Buyer
    order: str


@dataclass(frozen=True, slots=True)
class Refund:
    id: str
    amount: int
    state: RefundState
    # Where the gateway's id travels: the values of its metadata, or its reason.
    label: str


@contextmanager
def setting_up(what: str, otherwise: type[NotPassed] = Blocked) -> Iterator[None]:
    """The gateway never makes these calls, so a refusal of one disproves nothing."""
    try:
        yield
    except Rejected as refusal:
        ending = Blocked if refusal.answer.is_about_form else otherwise
        raise ending(f"Could not {what}. {refusal}") from None


class Till(ABC):
    """Amounts are minor units of `currency`."""

    api_version: str
    currency = "USD"
    # The longest label that the gateway gives a refund.
    label_length: int
    # Of a till that signs webhooks in the processor's place, for the gateway on trial.
    webhook_secret = ""

    def __init__(
        self, target: Target, transport: httpx.AsyncBaseTransport, patience: Patience
    ) -> None:
        self.name = target.name
        self.wait = patience
        self._target = target
        self._transport = transport
        self._turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    @abstractmethod
    async def open(self) -> None:
        """The first call, which only reads. If it raises `NotPassed`, nothing can be checked."""

    async def add_buyer(self) -> Buyer:
        """Made up, unless the processor keeps customers."""
        return Buyer(unique(), new_email())

    @abstractmethod
    async def sell(
        self, amount: int, tender: Tender = Tender.CARD, buyer: Buyer | None = None
    ) -> Sale:
        """To a new buyer, unless one is given. The processor may choose another amount."""

    @abstractmethod
    async def ask_for_refund(
        self, sale: Sale, amount: int, *, key: str | None = None, label: str | None = None
    ) -> Answer:
        """Straight from the processor, as the gateway would ask."""

    @abstractmethod
    def refund_in(self, answer: Answer) -> Refund: ...

    @abstractmethod
    def is_refusal(self, answer: Answer) -> bool:
        """Whether it is of a kind that the gateway takes as proof that nothing was paid."""

    @abstractmethod
    def _complaint(self, body: Json) -> str: ...

    @abstractmethod
    def _is_about_form(self, body: Json) -> bool: ...

    # What only some processors tell. A check that asks one of the others is skipped.

    async def refunds_of(self, sale: Sale) -> list[Refund]:
        raise self._untold("which refunds a payment has")

    async def refunded(self, sale: Sale) -> int:
        """The total that the payment itself shows."""
        raise self._untold("a payment's refunded total")

    async def is_disputed(self, sale: Sale) -> bool:
        raise self._untold("whether a payment is disputed")

    async def is_settled(self, sale: Sale) -> bool:
        raise self._untold("whether a payment has settled")

    async def is_searchable(self, sale: Sale) -> bool:
        """Whether the processor's indexes have caught up with the sale and its buyer."""
        raise self._untold("of a new payment in a search")

    def is_key_conflict(self, answer: Answer) -> bool:
        raise self._untold("that a key was used with other parameters")

    def _untold(self, what: str) -> Skipped:
        return Skipped(f"{self.name} does not tell {what}.")

    async def _credentials(self) -> Mapping[str, str]:
        """The headers that say who is calling."""
        return {"Authorization": f"Bearer {self._target.key}"}

    async def refund(self, sale: Sale, amount: int, label: str | None = None) -> Refund:
        return self.refund_in(await self.ask_for_refund(sale, amount, label=label))

    async def expect_refunds(self, sale: Sale, *amounts: int) -> list[Refund]:
        """The processor holds exactly these for the sale, apart from any that failed."""
        held: list[Refund] = []

        async def look() -> list[int]:
            held[:] = (one for one in await self.refunds_of(sale) if one.state != "failed")
            return sorted(one.amount for one in held)

        await self.wait.soon(f"{self.name}'s refunds of {sale.id}", look, sorted(amounts))
        return held

    async def wait_for_refund(self, sale: Sale, state: RefundState) -> None:
        async def look() -> bool:
            return any(one.state == state for one in await self.refunds_of(sale))

        await self.wait.until(f"the refund of {sale.id} to have {state}", look)

    async def sell_disputed(self) -> Sale:
        sale = await self.sell(2000, Tender.DISPUTED_CARD)
        await self.wait.until(f"{sale.id} to be disputed", lambda: self.is_disputed(sale))
        return sale

    async def _call(
        self, method: str, target: str, headers: Mapping[str, str], body: str | None = None
    ) -> Answer:
        """Raises `Blocked` if there is no answer, or if the key is not good for the call."""
        return self._permitted(await self._answer_to(method, target, headers, body))

    def _permitted(self, answer: Answer) -> Answer:
        if answer.status == 401:
            raise Blocked(f"{self.name} rejected the key. {answer.summary}")
        if answer.status == 403:
            raise Blocked(f"The key lacks a permission. {answer.summary}")
        return answer

    async def _answer_to(
        self, method: str, target: str, headers: Mapping[str, str], body: str | None = None
    ) -> Answer:
        """Every POST has an idempotency key, so any call can be made again. Raises `Blocked`."""
        answer = await persist(
            lambda: self._attempt(method, target, headers, body),
            lambda answer: answer.status in _TRY_AGAIN,
        )
        if answer.status in _TRY_AGAIN:
            raise Blocked(answer.summary)
        return answer

    async def _attempt(
        self, method: str, target: str, headers: Mapping[str, str], body: str | None
    ) -> Answer:
        headers = {
            **await self._credentials(),
            "User-Agent": "refund-gateway-selftest",
            **headers,
        }
        url = self._target.url + target
        try:
            async with self._turns:
                received = await exchange(
                    self._transport, method, url, headers=headers, body=body, seconds=_CALL_SECONDS
                )
        except NoAnswer as error:
            return Answer(_NO_ANSWER, Json(), f"{self.name} could not be reached ({error}).")
        summary = f"{method} {target.partition('?')[0]} got HTTP {received.status}"
        try:
            document = json.loads(received.body, object_hook=Json)
        except ValueError:
            document = None
        if isinstance(document, Json):
            complaint = self._complaint(document)
            summary += f"{complaint and ': '}{complaint}."
            return Answer(received.status, document, summary, self._is_about_form(document))
        if received.status in _TRY_AGAIN:
            return Answer(received.status, Json(), f"{summary}.")
        raise Blocked(f"{summary}, in an answer that is not {self.name}'s. Check the address.")


def unique(prefix: str = "selftest") -> str:
    """One word, so that a search by words finds nothing else."""
    return f"{prefix}{secrets.token_hex(8)}"


def new_email() -> str:
    """With a capital, since an address must be found in any letter case."""
    return f"{unique('Selftest')}@example.com"
