"""What the Adyen adapter relies on, as far as an answer to a call can show it."""

import re

from gateway.support.concurrency import gather_all
from gateway.tools.selftest.adyen.till import AdyenTill
from gateway.tools.selftest.checks import Checklist, expect, require
from gateway.tools.selftest.till import unique

CHECKS = Checklist()

_SEEN_BEFORE = "704"
# No payment has this reference.
_NO_PAYMENT = f"payments/{'0' * 16}/refunds"


@CHECKS.assumption("A refund is answered 201 `received`, with a PSP reference of its own.")
async def refund_received(till: AdyenTill) -> None:
    sale = await till.sell(2000)
    answer = await till.ask_for_refund(sale, 500)
    made = till.refund_in(answer)
    expect("the answer", (answer.status, answer.body["status"]), (201, "received"))
    expect("its payment", answer.body["paymentPspReference"], sale.id)
    require(made.id != sale.id, "The refund has its payment's reference.")
    for reference in (sale.id, made.id):
        is_usual = re.fullmatch("[A-Z0-9]{16}", reference)
        require(is_usual, f"The reference {reference} is not 16 capitals and digits.")


@CHECKS.assumption("The answer repeats a refund's tag whole. Whether its webhook does is not seen.")
async def tag_echoed(till: AdyenTill) -> None:
    label = f" {unique()}".rjust(till.label_length, "x")
    made = await till.refund(await till.sell(2000), 500, label)
    expect("the reference", made.label, label)


@CHECKS.assumption("A call repeated under its idempotency key is answered with the first refund.")
async def idempotent_replay(till: AdyenTill) -> None:
    sale, key = await till.sell(2000), unique()
    first = till.refund_in(await till.ask_for_refund(sale, 500, key=key))
    again = till.refund_in(await till.ask_for_refund(sale, 500, key=key))
    expect("the refund of the repeated call", again.id, first.id)


@CHECKS.assumption("Two calls at once under one key are answered with one refund, or error 704.")
async def racing_calls_answered_once(till: AdyenTill) -> None:
    sale, key = await till.sell(2000), unique()
    answers = await gather_all(till.ask_for_refund(sale, 500, key=key) for _ in range(2))
    taken = [one for one in answers if one.body.get("errorCode") != _SEEN_BEFORE]
    expect("the number of refunds", len({till.refund_in(one).id for one in taken}), 1)


@CHECKS.assumption("A refund with no amount is refused, in a way that proves it unpaid.")
async def invalid_refund_refused(till: AdyenTill) -> None:
    sale = await till.sell(2000)
    # The second is how `doctor` asks whether the key may refund.
    for path in (f"payments/{sale.id}/refunds", _NO_PAYMENT):
        answer = await till.post(path, {})
        require(till.is_refusal(answer), f"It was not refused as documented. {answer.summary}")


@CHECKS.assumption("A key that is no good gets 401, in an error of Adyen's usual shape.")
async def rejected_key(till: AdyenTill) -> None:
    answer = await till.try_post(_NO_PAYMENT, {}, api_key=unique())
    is_usual = {"errorCode", "errorType"} <= answer.body.keys()
    require(answer.status == 401 and is_usual, f"It was answered otherwise. {answer.summary}")


@CHECKS.assumption("A merchant account that the key does not reach gets error 901.")
async def unknown_merchant_account(till: AdyenTill) -> None:
    answer = await till.try_post("paymentMethods", {"merchantAccount": unique()})
    is_told = till.is_refusal(answer) and answer.body["errorCode"] == "901"
    require(is_told, f"It was answered otherwise. {answer.summary}")


CHECKS.untestable(
    "exponents",
    "assumption",
    "Adyen counts CLP and ISK in hundredths, and CVE and IDR in whole units.",
    "An answer only repeats the number that was sent.",
)
CHECKS.untestable(
    "key-lifetime",
    "assumption",
    "An idempotency key is remembered for seven days.",
    "A run does not last that long.",
)
