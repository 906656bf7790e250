"""A request's way through Adyen: the API key, the idempotency key, then the endpoint."""

import base64
import copy
import hmac
import json
import re

from gateway.sandbox.adyen.merchant import Merchant, Payment
from gateway.sandbox.adyen.report import ZONE, write_csv
from gateway.sandbox.faults import ErrorBeforeCommit, RateLimit
from gateway.sandbox.harness import Work, already
from gateway.sandbox.messages import Json, RecordedRequest, Response
from gateway.sandbox.webhooks import Webhook, encode_event

REPORT_PATH = "/report.csv"
_ROUTE = re.compile(r"/v\d+/(?:(payments|paymentMethods)|payments/([^/]+)/(refunds|reversals))")
_REVERSAL_FIELDS = {"applicationInfo", "merchantAccount", "reference"}
_ECHOED = ("amount", "capturePspReference", "lineItems", "merchantRefundReason", "splits", "store")
_REFUND_FIELDS = {*_REVERSAL_FIELDS, *_ECHOED, "enhancedSchemeData"}
_REFUND_REASONS = (None, "FRAUD", "CUSTOMER REQUEST", "RETURN", "DUPLICATE", "OTHER")
_SIGNED = (
    *("pspReference", "originalReference", "merchantAccountCode", "merchantReference"),
    *("value", "currency", "eventCode", "success"),
)
_USUAL_CODES = {400: "702", 403: "010", 409: "704", 429: "705", 500: "903", 503: "703"}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        code = code or _USUAL_CODES.get(status, "000")
        kind = "internal" if status >= 500 else "security" if status in (401, 403) else "validation"
        body = {"status": status, "errorCode": code, "message": message, "errorType": kind}
        headers = {"transient-error": "true"} if code in ("703", "704") else {}
        self.response = Response.from_json(status, body).with_headers(headers)


class AdyenApi:
    default_path = "/v*/payments/*/refunds"

    def __init__(self, merchant: Merchant, api_key: str, key_lifetime_seconds: float) -> None:
        self.outbox = merchant.outbox
        self.may_refund = True
        self.webhook_password: str | None = None
        self._merchant, self._api_key = merchant, api_key
        self._key_lifetime_seconds = key_lifetime_seconds
        self._running: set[str] = set()
        self._answers: dict[str, tuple[float, Response]] = {}

    def decode(self, query: str, body: bytes) -> Json:
        document = json.loads(body or b"{}")
        if not isinstance(document, dict):
            raise ValueError("the body is not a JSON object")
        return document

    def admit(self, request: RecordedRequest, *, crash: bool = False) -> Work:
        key = request.headers.get("idempotency-key", "")
        if request.headers.get("x-api-key") != self._api_key:
            return already(ApiError(401, "HTTP Status Response - Unauthorized").response)
        if len(key) > 64:
            return already(ApiError(400, "Idempotency-Key is over 64 characters").response)
        if key in self._running:
            return already(ApiError(409, "request already processed or in progress").response)
        if key:
            self._running.add(key)

        def answer() -> Response:
            self._running.discard(key)
            response = self._execute_once(request, key)
            return ApiError(500, "Internal error").response if crash else response

        return answer

    def refuse(self, request: RecordedRequest, fault: ErrorBeforeCommit | RateLimit) -> Response:
        if isinstance(fault, RateLimit):
            return ApiError(429, "Too many requests").response
        return ApiError(fault.status, "The sandbox was told to refuse this", fault.code).response

    def sign(self, event: Json, secret: str, url: str) -> Webhook:
        event = copy.deepcopy(event)
        for wrapper in event["notificationItems"]:
            item = wrapper["NotificationRequestItem"]
            fields = item | item["amount"]
            text = ":".join(str(fields.get(name, "")) for name in _SIGNED)
            digest = hmac.digest(bytes.fromhex(secret), text.encode(), "sha256")
            item.setdefault("additionalData", {})["hmacSignature"] = _base64(digest)
        headers = {"Content-Type": "application/json"}
        if self.webhook_password:
            headers["Authorization"] = "Basic " + _base64(f"adyen:{self.webhook_password}".encode())
        return Webhook(headers, encode_event(event))

    def _execute_once(self, request: RecordedRequest, key: str) -> Response:
        now = self._merchant.clock()
        if key in self._answers and now < self._answers[key][0]:
            return self._answers[key][1]
        try:
            response = self._execute(request)
        except ApiError as error:
            return error.response
        if key:
            response = response.with_headers({"Idempotency-Key": key})
            self._answers[key] = now + self._key_lifetime_seconds, response
        return response

    def _execute(self, request: RecordedRequest) -> Response:
        if (request.method, request.path) == ("GET", REPORT_PATH):
            report = write_csv(self._merchant.booked(), ZONE, shopper_columns=True)
            return Response(200, {"Content-Type": "text/csv; charset=utf-8"}, report.encode())
        route, body = _ROUTE.fullmatch(request.path), request.params
        if route is None or request.method != "POST":
            raise ApiError(404, "HTTP Status Response - Not Found")
        if request.malformed:
            raise ApiError(400, f"Unexpected input: {request.malformed}")
        if body.get("merchantAccount") != self._merchant.account:
            raise ApiError(403, "Invalid Merchant Account", "901")
        reference = body.get("reference", "")
        if not isinstance(reference, str) or len(reference) > 80:
            raise ApiError(400, "Field 'reference' is not a string of up to 80 characters")
        match route[1] or route[3]:
            case "paymentMethods":
                cards = {"type": "scheme", "name": "Cards", "brands": ["visa"]}
                return Response.from_json(200, {"paymentMethods": [cards]})
            case "payments":
                return Response.from_json(200, self._pay(body))
            case action:
                return Response.from_json(201, self._modify(route[2], body, action == "refunds"))

    def _modify(self, payment_id: str, body: Json, is_refund: bool) -> Json:
        merchant, reference = self._merchant, body.get("reference")
        if not self.may_refund:
            raise ApiError(403, "Not allowed")
        if unknown := body.keys() - (_REFUND_FIELDS if is_refund else _REVERSAL_FIELDS):
            raise ApiError(400, f"The request contains unknown fields: {sorted(unknown)}")
        if body.get("merchantRefundReason") not in _REFUND_REASONS:
            raise ApiError(400, "Field 'merchantRefundReason' is not valid")
        if (payment := merchant.payments.get(payment_id)) is None:
            raise ApiError(422, "Original pspReference required for this operation", "167")
        if is_refund:
            value, currency = _amount(body)
            made = merchant.modification("REFUND", payment, value, reference)
            made.currency = currency
            merchant.refund(made)
        else:
            made = merchant.reverse(payment, reference)
        echo = {name: body[name] for name in (*_ECHOED, "reference") if name in body}
        ids = {"paymentPspReference": payment.id, "pspReference": made.id}
        return {"merchantAccount": merchant.account, **ids, "status": "received", **echo}

    def _pay(self, body: Json) -> Json:
        merchant, card = self._merchant, body.get("paymentMethod")
        value, currency = _amount(body)
        for name, code in (
            ("reference", "130"),
            ("paymentMethod", "14_006"),
            ("returnUrl", "14_030"),
        ):
            if not body.get(name):
                raise ApiError(422, f"Required field '{name}' is not provided.", code)
        is_card = isinstance(card, dict) and card.get("type") == "scheme"
        if not (is_card and card and card.get("encryptedCardNumber") == "test_4111111111111111"):
            raise ApiError(422, "Invalid card number", "101")
        payment = Payment(merchant.new_id(), value, currency, body["reference"], merchant.clock())
        payment.shopper, payment.email = body.get("shopperReference"), body.get("shopperEmail")
        merchant.authorise(payment, captures=True, refused=False)
        echo = {"amount": body["amount"], "merchantReference": payment.reference}
        return {"pspReference": payment.id, "resultCode": "Authorised", **echo}


def _amount(body: Json) -> tuple[int, str]:
    if not isinstance(amount := body.get("amount"), dict):
        raise ApiError(422, "Required object 'amount' is not provided.", "100")
    value, currency = amount.get("value"), str(amount.get("currency"))
    if type(value) is not int or value < 1:
        raise ApiError(422, "Invalid amount specified", "137")
    if not re.fullmatch("[A-Z]{3}", currency):
        raise ApiError(422, "Unsupported currency specified", "138")
    return value, currency


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
