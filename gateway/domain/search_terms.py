"""The terms that a refund, a return or a credit is found by, and what its row says of it.

They are stored, so a change to how they are spelt needs an upgrade that writes them again.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b

from gateway.domain.money import Money
from gateway.domain.payments import Payment, order_number_in
from gateway.domain.redaction import ERASED
from gateway.domain.requests import RefundRequest
from gateway.domain.states import LIVE, State

# Stands for the agent of a refund that had none. No agent can have this name.
OUTSIDE = "*outside"
# Stands for a return among the kinds of movement.
RETURN = "return"

# Of one request's or one payment's text. The shortest values come first, as references are short.
MAX_WORDS = 100
_MAX_NAME_LENGTH = 200

ADDRESS = re.compile(r"(?<![\w.+'%&-])[\w.+'%&-]+@[\w-]+(?:\.[\w-]+)*")
# Chinese, Japanese and Korean, in which a name has few characters and may have no space.
WIDE = re.compile("[\u2e80-\U0003ffff]+")
_WORD = re.compile(r"[^\W_]+")
# A reference whose letters, or zeros too, a customer may leave out.
_NUMBERED = re.compile(r"[a-z]*(0*([1-9][0-9]{2,}|[0-9]{3}))")
_PLAIN = {
    # Accents and apostrophes, the letters that do not decompose, and katakana as hiragana.
    **dict.fromkeys([*range(0x300, 0x370), *map(ord, "'\u2019\u02bc")]),
    **str.maketrans("øłđð\u0131", "olddi"),
    **str.maketrans({"æ": "ae", "œ": "oe", "þ": "th"}),
    **{katakana: katakana - 0x60 for katakana in range(0x30A1, 0x30F7)},
}
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


def words(text: str) -> list[str]:
    """Runs of letters and digits, with no case, accent or width."""
    if text.isascii():
        return _WORD.findall(text.lower().replace("'", ""))
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return _WORD.findall(WIDE.sub(r" \g<0> ", unicodedata.normalize("NFC", plain)))


def with_umlauts_spelt_out(name: str) -> list[str]:
    """Its `words` as a card or an address has them, such as `mueller`."""
    return words(name.lower().translate(_UMLAUTS))


def whole(value: str) -> str:
    """The term for an id or an address, of which no part will do."""
    value = value.lower()
    return value if value.isascii() and value.isalnum() else tag("whole", value)


def tag(*parts: str) -> str:
    """A term that no typed word can be, such as that of an agent or of a pair of metadata."""
    return "=" + blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


@lru_cache
def _origin(kind: str, agent_id: str, processor_id: str) -> frozenset[str]:
    return frozenset([tag("kind", kind), tag("agent", agent_id), tag("processor", processor_id)])


def state_term(state: State) -> str:
    return tag("state", state.value)


def amount_term(major: Decimal) -> str:
    return f"${major.normalize():f}"


@dataclass(frozen=True, slots=True)
class Person:
    """Whom a row is about, and which of their orders."""

    name: str | None = None
    # An email address, or else a customer's id.
    contact: str | None = None
    order: str | None = None


@dataclass(slots=True)
class Entry:
    """Erasure leaves only `kept`: amounts, the ids of payments, and what filters go by."""

    kept: set[str] = field(default_factory=set)
    # A part of one of these is enough.
    names: set[str] = field(default_factory=set)
    terms: set[str] = field(default_factory=set)
    person: Person = Person()

    def columns(self) -> list[str | None]:
        """As it is stored: each term has a space on either side."""
        spaced = (" ".join(["", *sorted(one), ""]) for one in (self.kept, self.names, self.terms))
        return [*spaced, self.person.name, self.person.contact, self.person.order]

    def add_origin(self, kind: str, agent_id: str | None, processor_id: str) -> None:
        self.kept |= _origin(str(kind), agent_id or OUTSIDE, processor_id)

    def add_ids(self, *ids: str | None) -> None:
        self.kept.update(whole(one) for one in ids if one)

    def add_amounts(self, *amounts: Money) -> None:
        for amount in set(amounts):
            self.kept |= {amount_term(amount.major), amount.currency.lower()}

    def add_states(self, *states: State) -> None:
        """Only those of ending unpaid, which pile up with time. Such a term is never taken back."""
        self.kept.update(state_term(state) for state in states if state not in LIVE)

    def add_keys(self, *keys: str | None) -> None:
        """A payer's keyed hashes, for where the ledger has nothing else of them."""
        self.terms.update(filter(None, keys))

    def add_metadata(self, metadata: Mapping[str, str]) -> None:
        """Its own, which the API filters by. A payment's is only text."""
        self.terms.update(tag("metadata", *pair) for pair in metadata.items())
        self._add_text(metadata.values())
        self._introduce(order=order_number_in(metadata))

    def add_address(self, address: str | None) -> None:
        if address:
            self.terms.add(whole(address))
            # Many a guest gives no other name.
            mailbox = address.partition("@")[0]
            self._add_name(letters := re.sub("[0-9]+", " ", mailbox))
            if letters != mailbox:
                self.terms.update(words(mailbox))
            self._introduce(contact=address)

    def add_payment(self, payment: Payment, order_id: str | None = None) -> None:
        payer, order_id = payment.payer, order_id or payment.order_id
        if payment.basis == "customer":
            self.add_ids(payment.id)
            self._add_customer(payment.alias)
        else:
            self.add_ids(payment.id, payment.alias)
            self.add_amounts(*([payment.captured] if payment.exists else []))
        self._introduce(name=payer.name, order=payment.order_number or order_id)
        self._add_name(payer.name)
        self._add_name(payer.other_name)
        for address in payer.emails:
            self.add_address(address)
        # Erasure goes by these. The first address has its keyed hash.
        self.terms.update(tag("payer", address) for address in payer.emails[1:])
        self._add_customer(payer.customer_id)
        if payer.hashed:
            self.add_keys(payer.hashed.key, payer.hashed.email)
        self._add_text(
            [order_id, payment.method_label, payment.description, *payment.metadata.values()]
        )

    def add_request(
        self, request: RefundRequest, payments: Sequence[Payment], order_id: str | None
    ) -> None:
        for payment in payments:
            self.add_origin(request.kind, request.agent_id, payment.processor_id)
            self.add_payment(payment, order_id)
        self.add_metadata(request.metadata)
        self.add_address(request.instructions_email)
        if action := request.action:
            self.add_ids(action.target, action.kind, action.verb)
            self.kept.update(words(f"action {action.kind} {action.verb}"))
        if request.scope:
            self._add_text([request.scope.reference])
        if request.credit:
            self._add_customer(request.credit.customer_id)
            # It may be the merchant's own, with spaces in it.
            self._add_text([request.credit.customer_id])

    def add(self, other: "Entry") -> None:
        self.kept |= other.kept
        self.names |= other.names
        self.terms |= other.terms
        self._introduce(other.person.name, other.person.contact, other.person.order)

    def _add_customer(self, customer: str | None) -> None:
        if customer and "@" in customer:
            self.add_address(customer)
        elif customer and customer != ERASED:
            self.terms.add(whole(customer))
            self._introduce(contact=customer)

    def _add_name(self, name: str | None) -> None:
        name = (name or "")[:_MAX_NAME_LENGTH]
        self.names.update(parts := words(name))
        if not name.isascii():
            self.names.update(with_umlauts_spelt_out(name))
            # It may be typed with no space, and Square puts the family name last.
            if all(map(WIDE.match, parts)):
                self.names |= {"".join(parts), "".join(reversed(parts))} - {""}

    def _add_text(self, texts: Iterable[str | None]) -> None:
        found: dict[str, None] = {}
        for text in sorted(filter(None, texts), key=len):
            if "@" in text:
                found |= dict.fromkeys(map(whole, ADDRESS.findall(text)))
                text = ADDRESS.sub(" ", text)
            for word in words(text):
                found[word] = None
                if word[-1].isdigit() and (numbered := _NUMBERED.fullmatch(word)):
                    found |= dict.fromkeys(numbered.groups())
        self.terms.update(list(found)[:MAX_WORDS])

    def _introduce(
        self, name: str | None = None, contact: str | None = None, order: str | None = None
    ) -> None:
        """What was said first stands, so the processor's word is added before an agent's."""
        known = self.person
        self.person = Person(known.name or name, known.contact or contact, known.order or order)
