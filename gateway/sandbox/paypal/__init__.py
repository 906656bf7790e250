"""The PayPal side of the sandbox. `routes.py` lists what it answers.

What it assumes beyond PayPal's OpenAPI documents:

- A used `PayPal-Request-Id` gets a 200 and what it made, as that is now, whatever the request
  says. A refused request leaves its id unused.
- A wrong secret is `invalid_client`, a dead token `invalid_token`, and a 429 `RATE_LIMIT_REACHED`.
  An unknown route is `RESOURCE_NOT_FOUND` with no details.
- HUF, JPY and TWD take no decimal point, even before zeros.
- A refund shows its capture's `invoice_id` and `custom_id` unless it has its own. Its own
  `invoice_id` can never be used again, even if it fails. That is checked last.
- A pending refund counts as refunded. A failed or cancelled one gives its amount back.
- An open or lost chargeback stops every refund, and an open inquiry stops a partial one.
- An order stays readable, and lists a refund at once. One paid by card completes in one step.
- The search includes both ends of its period, and shows each transaction once, as it is now. It
  answers `RESULTSET_TOO_LARGE` above 10,000, and 404 to a start that it has not reached.
- Every refund sends `PAYMENT.CAPTURE.REFUNDED`, and again if it completes later.
  `PAYMENT.REFUND.PENDING` and `.FAILED` exist. A cancellation sends nothing.
- An event verifies only byte for byte, with no white space after it.

Where it is known to differ: there are no fees, authorisations or time limits on refunds, an order
has one purchase unit, and unknown fields and filters are ignored. Links lead nowhere, except to
the next page.
"""
