"""Agents that keep asking for refunds, and repeat each one until they have a definite answer."""

import random
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field

import httpx

_CALLERS = 6
_AMOUNTS = (5_00, 10_00, 10_00, 15_00)


@dataclass
class Ticket:
    """Each has a payment of its own, with room to be refunded many times over."""

    agent: str
    charge: str
    amount: int
    # "paid" or "denied". A ticket that was asked for twice at once can have been told both.
    told: set[str] = field(default_factory=set)


class Load:
    def __init__(self, sandbox, keys, seed):
        self._sandbox, self._keys, self._rng = sandbox, keys, random.Random(seed)
        self.urls = []
        # New tickets are this agent's. With `None`, only unanswered ones are asked for.
        self.agent = None
        self.tickets = []
        self.capped = set()
        self.unexpected = []
        self._answers = [Counter() for _ in range(_CALLERS)]
        self._unanswered = deque()
        self._calls = {}
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._keep_asking, args=[n]) for n in range(_CALLERS)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    @property
    def answers(self):
        return sum(self._answers, Counter())

    def charges_asked_of(self, url):
        """Those with a call to that gateway open right now."""
        return {ticket.charge for to, ticket in list(self._calls.values()) if to == url}

    def _keep_asking(self, caller):
        with httpx.Client(trust_env=False, verify=False) as http:
            while not self._stopping.wait(0.02):
                urls = list(self.urls)
                if urls and (ticket := self._next_ticket()):
                    self._calls[caller] = (url := self._rng.choice(urls), ticket)
                    outcome = self._ask(http, url, ticket)
                    del self._calls[caller]
                    self._answers[caller][outcome] += 1
                    if not ticket.told:
                        self._unanswered.append(ticket)
                    if outcome != "paid":
                        time.sleep(0.2)

    def _next_ticket(self):
        rng, agent = self._rng, self.agent
        if agent is None or rng.random() < 0.3:
            try:
                return self._unanswered.popleft()
            except IndexError:
                pass
        if agent is None:
            return None
        if self.tickets and rng.random() < 0.2:
            return rng.choice(self.tickets[-_CALLERS:])
        charge = self._sandbox.add_charge(1000_00)["id"]
        self.tickets.append(ticket := Ticket(agent, charge, rng.choice(_AMOUNTS)))
        return ticket

    def _ask(self, http, url, ticket):
        key = ticket.charge if self._rng.random() < 0.5 else f"{self._rng.getrandbits(64):x}"
        try:
            answer = http.post(
                f"{url}/v1/refunds",
                data={"charge": ticket.charge, "amount": ticket.amount},
                headers={
                    "Authorization": f"Bearer {self._keys[ticket.agent]}",
                    "Idempotency-Key": key,
                },
                # A repeat of a send that was cut short would wait for its lease to end.
                timeout=1 if self.agent else 15,
            )
        except httpx.TransportError:
            return "no answer"
        if answer.is_success:
            ticket.told.add("paid")
            return "paid"
        error = answer.json()["error"] if answer.status_code != 500 else {"code": "HTTP 500"}
        if error["code"] == "duplicate_refund":
            ticket.told.add("paid")
        elif error["code"] == "refund_denied" and "gateway.cap.daily" in error["gateway"]["rules"]:
            ticket.told.add("denied")
            self.capped.add(ticket.agent)
        elif error["code"] not in ("outcome_unknown", "gateway_unavailable"):
            self.unexpected.append(answer.text)
        return error["code"]
