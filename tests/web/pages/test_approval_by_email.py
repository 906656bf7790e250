"""From a held refund, through the mail as a phone shows it, to the money and the callback."""

from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook

from tests.helpers.browsers import PHONE, keep_picture
from tests.helpers.clock import eventually

FINANCE = "finance@shop.example"


def test_two_taps_pay_a_held_refund(mailbox, callbacks, gateway, phone):
    gateway.clock.set(datetime.now(UTC).isoformat())  # The receiver checks the timestamp.
    customer = gateway.stripe.add_customer(email="buyer@example.com")["id"]
    words = {"summary": "The steam wand leaks. <b>Urgent</b>", "ticket": "T" * 120}
    charge = gateway.stripe.add_charge(64900, "eur", customer=customer)
    held = gateway.hold(charge, 24000, reason="requested_by_customer", metadata=words)

    phone.set_content(mailbox.wait_for(FINANCE).html)
    keep_picture(phone, "mail-held")
    button = phone.get_by_role("link", name="Review and decide")
    assert phone.locator("html").evaluate("page => page.scrollWidth") == PHONE["width"]
    assert button.bounding_box()["y"] < PHONE["height"] * 0.7
    button.click()
    phone.get_by_role("button", name="Approve 240.00 EUR").click()

    [callback] = eventually(lambda: callbacks.received)
    event = Webhook(callbacks.secret).verify(callback.body, callback.headers)
    assert (event["type"], event["data"]["id"]) == ("refund.completed", held)
    assert gateway.paid() == [24000]

    phone.goto("about:blank")
    phone.set_content(mailbox.wait_for(FINANCE, 2).html)
    keep_picture(phone, "mail-decided")
    assert phone.get_by_role("heading").inner_text() == "Approved: refund of 240.00 EUR"
