"""Half a year of a made-up coffee shop's refunds: a quarter to backtest, and the one before it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from gateway.sandbox import SandboxServer, StripeSandbox

KIND = "stripe"
USD_PER_UNIT = {"EUR": Decimal("1.08"), "GBP": Decimal("1.27")}

_SEED = 7
_DAY = 86400
_DAYS = 180
_REFUNDS_A_DAY = 8
# Each with its price in minor units, and how often it is refunded.
_GOODS = (
    ("filter papers", 900, 14),
    ("house blend", 1800, 30),
    ("single origin", 2400, 22),
    ("tasting box", 4500, 14),
    ("pour-over kettle", 6800, 9),
    ("burr grinder", 14900, 6),
    ("brewing kit", 22900, 3),
    ("home roaster", 42000, 1.2),
    ("espresso machine", 89900, 0.8),
)


@dataclass(frozen=True, slots=True)
class _Buyer:
    email: str
    currency: str
    # `None` for a guest.
    customer_id: str | None


@contextmanager
def served_history(now: datetime) -> Iterator[tuple[str, str]]:
    """Yields the URL and the key of a sandbox that holds the history."""
    sandbox = StripeSandbox(seed=_SEED)
    add_history(sandbox, now)
    with SandboxServer(sandbox) as server:
        yield server.url, sandbox.api_key


def add_history(sandbox: StripeSandbox, now: datetime) -> None:
    """The same refunds every time, dated back from `now`."""
    rng, end = random.Random(_SEED), int(now.timestamp())
    start = end - _DAYS * _DAY
    buyers = [_add_buyer(sandbox, rng, number, start) for number in range(4000)]
    # A few people ask for far more than their share.
    regulars = buyers[:6]
    for day in range(_DAYS):
        # A bad batch went out five weeks ago.
        rush = 2.2 if _DAYS - 36 <= day < _DAYS - 29 else 1
        for _ in range(round(rng.triangular(0.4, 1.6) * rush * _REFUNDS_A_DAY)):
            buyer = rng.choice(regulars if rng.random() < 0.04 else buyers)
            _add_refund(sandbox, rng, buyer, start + day * _DAY + rng.randrange(_DAY), end)


def _add_buyer(sandbox: StripeSandbox, rng: random.Random, number: int, start: int) -> _Buyer:
    email = f"buyer{number}@example.com"
    currency = rng.choices(("usd", "eur", "gbp"), (80, 13, 7))[0]
    if rng.random() < 0.2:
        return _Buyer(email, currency, None)
    since = start - rng.randrange(90, 900) * _DAY
    return _Buyer(email, currency, sandbox.add_customer(email=email, created=since)["id"])


def _add_refund(
    sandbox: StripeSandbox, rng: random.Random, buyer: _Buyer, at: int, end: int
) -> None:
    item, price, _ = rng.choices(_GOODS, [weight for *_, weight in _GOODS])[0]
    total = price * (rng.choice((1, 1, 2, 3)) if price < 5000 else 1) + rng.choice((0, 495, 795))
    paid_at = at - int(min(rng.lognormvariate(1.9, 0.85), 85) * _DAY)
    charge = sandbox.add_charge(
        total,
        buyer.currency,
        customer=buyer.customer_id,
        email=buyer.email,
        created=paid_at,
        description=item.capitalize(),
    )
    amount = total if rng.random() < 0.7 else total * rng.choice((15, 25, 50)) // 100
    reason = rng.choices(("requested_by_customer", "duplicate", None), (75, 5, 20))[0]
    failing = rng.random() < 0.01
    refund = sandbox.add_refund(charge, amount, created=at, reason=reason)
    if failing:
        sandbox.set_refund_status(refund, "failed", "expired_or_canceled_card")
    elif rng.random() < 0.025:
        # Some were opened before the refund, and some only after it.
        opened_at = rng.randrange(paid_at, min(at + (at - paid_at) // 2, end))
        sandbox.add_dispute(charge, "warning_closed", created=opened_at)
