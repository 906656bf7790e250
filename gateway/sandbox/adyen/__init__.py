"""The Adyen side of the sandbox, modelled on Checkout v72 and the standard webhooks.

It answers `POST` to `/payments`, `/payments/{psp}/refunds`, `/payments/{psp}/reversals` and
`/paymentMethods`, under any version. A well-formed refund is always `received`: only a webhook
tells its outcome. `GET /report.csv`, which is not one of Adyen's routes, gives the payment
accounting report.

What it assumes beyond Adyen's documents:

- A replay gives the first answer whatever its body or path, and the real one after a 500. A refused
  request leaves its key unused. A key in use is a 409, though Adyen may also answer 422.
- An unknown payment is error 167. Adyen may instead accept the request and reject it by webhook.
- A field that is unknown, malformed or too long is error 702, as is a key that is too long.
- A refund holds its amount while `received`, and frees it when it fails or is reversed. One that
  cannot be paid is rejected at once, as is one in another currency or after a chargeback.
- A reversal refunds all that was captured, so it is rejected after any other refund.
- A payment is captured once. Its disputes are for all of it, and share one reference.
- Only `AUTHORISATION` names the shopper, as if the account had switched those fields on.
- Captures and refunds settle after a day, in the payment's currency, with no fee but one `Fee` row.
  The report has at least two decimals, and the signs in `report.REGISTERS`.
"""
