"""What was bought before a run begins, by whom, and how it was paid for."""

from tests.system.simulation import merchant

EMAILS = tuple(f"buyer-{number}@example.com" for number in range(3))
_AMOUNTS = (160_00, 300_00, 600_00, 2000_00)


def make(world, upstream):
    """Two or three payments, which go to the processors in turn."""
    rng, features = world.rng, world.features
    count = max(rng.randint(2, 3), len(features.processors))
    names = [features.processors[n % len(features.processors)] for n in range(count)]
    is_first = True
    while names:
        # The first is recent, and has an order if there is a shop.
        has_order = features.shop and (is_first or world.chance(0.6))
        count = 2 if has_order and world.chance(0.55) else 1
        age_days = 200 if not is_first and world.chance(0.3) else 3
        _sell(world, upstream, names[:count], has_order, age_days)
        names, is_first = names[count:], False


def _sell(world, upstream, processors, has_order, age_days):
    """With a payment at each of the processors. A friend of the buyer's may make the second."""
    rng, features = world.rng, world.features
    currency, email = "EUR" if world.chance(0.15) else "USD", rng.choice(EMAILS)
    if features.lists_late and len(features.processors) > 1 and world.chance(0.6):
        email = EMAILS[0]  # So that one customer's history spans the processors.
    order = upstream.shop.take_order(currency) if has_order else None
    total = sum(goods.paid for goods in order.goods.values()) if order else rng.choice(_AMOUNTS)
    first = total * rng.randint(35, 65) // 100 if len(processors) > 1 else total
    is_connected, records = features.connected_account and world.chance(0.5), {}
    for name, amount in zip(processors, (first, total - first), strict=False):
        account = merchant.ACCOUNT if is_connected and name == "stripe" else None
        is_guest = world.chance(0.5) and not (features.invoices and name == "stripe")
        if not is_guest and (name, email) not in records:
            records[name, email] = upstream.sides[name].add_customer(email, account)
            if features.long_import and world.chance(0.4):
                upstream.sides[name].give_past_refunds(records[name, email], account)
        customer = None if is_guest else records[name, email]
        # Someone who is signed in can type any address at the checkout, and it stays their payment.
        is_mistyped = customer and features.scoped_keys and world.chance(0.4)
        upstream.sell(
            name,
            amount,
            currency,
            typed_email=rng.choice(EMAILS) if is_mistyped else email,
            account=account,
            age_days=age_days,
            email=email,
            customer=customer,
            order=order,
        )
        email = rng.choice(EMAILS) if world.chance(0.25) else email
    if features.shop:
        what = f"paid at {' and '.join(processors)}" if order else "none for a payment"
        world.note("orders", what, (order, records))
