"""Invoices at the fake Stripe, and credit notes on them."""

NOTES = "/v1/credit_notes"


def bill(gateway, amount=9000, **options):
    invoice = gateway.stripe.add_invoice(gateway.stripe.add_customer(), amount, **options)
    intents = [one["payment"]["payment_intent"] for one in invoice["payments"]["data"]]
    invoice["charge"] = {"id": intents[0]["latest_charge"]} if intents else None
    return invoice


def note(gateway, invoice, /, **params):
    return gateway.call("POST", NOTES, data={"invoice": invoice["id"], **params})


def note_in_the_dashboard(gateway, invoice, **shares):
    gateway.http.post(
        gateway.stripe_server.url + NOTES,
        data={"invoice": invoice["id"], **shares},
        headers={"Authorization": f"Bearer {gateway.stripe.api_key}"},
    ).raise_for_status()
