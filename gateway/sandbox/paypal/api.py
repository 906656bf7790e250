"""A request's way through PayPal: its token, its request id, then the route."""

import json
import re
from base64 import b64encode
from urllib.parse import parse_qsl

from gateway.sandbox.faults import ErrorBeforeCommit, RateLimit
from gateway.sandbox.harness import Work, already
from gateway.sandbox.messages import Json, RecordedRequest, Response
from gateway.sandbox.paypal import signatures
from gateway.sandbox.paypal.errors import ApiError, oauth_error
from gateway.sandbox.paypal.merchant import Merchant
from gateway.sandbox.paypal.records import Order, Refund
from gateway.sandbox.paypal.routes import SCOPES, Route, find_route
from gateway.sandbox.webhooks import Webhook

_TOKEN_PATH = "/v1/oauth2/token"
_BAD_CLIENT = oauth_error(401, "invalid_client", "Client Authentication failed")
_USUAL_ISSUES = {
    403: "PERMISSION_DENIED",
    404: "INVALID_RESOURCE_ID",
    409: "PREVIOUS_REQUEST_IN_PROGRESS",
    422: "REFUND_NOT_ALLOWED",
}


class PayPalApi:
    default_path = "/v2/payments/captures/*/refund"

    def __init__(self, merchant: Merchant, credentials: str, token_lifetime: int) -> None:
        self.outbox = merchant.outbox
        self.scopes = dict(SCOPES)
        self.token_expiries: dict[str, float] = {}
        self._merchant, self._token_lifetime = merchant, token_lifetime
        self._basic = f"Basic {b64encode(credentials.encode()).decode()}"
        # By route and request id: what is running, and what was made with when it is forgotten.
        self._running: set[tuple[Route, str]] = set()
        self._made: dict[tuple[Route, str], tuple[Order | Refund, float]] = {}

    def decode(self, query: str, body: bytes) -> Json:
        if not body or re.match(rb"\w+=", body):
            return dict(parse_qsl(body.decode() or query, keep_blank_values=True))
        if not isinstance(document := json.loads(body.decode()), dict):
            raise ValueError("the body is not a JSON object")
        return document

    def admit(self, request: RecordedRequest, *, crash: bool = False) -> Work:
        work = self._admit(request)

        def crashing() -> Response:
            work()
            return self._error(ApiError(500))

        return crashing if crash else work

    def refuse(self, request: RecordedRequest, fault: ErrorBeforeCommit | RateLimit) -> Response:
        if isinstance(fault, RateLimit):
            return self._error(ApiError(429))
        if (request.path, fault.status) == (_TOKEN_PATH, 401):
            return _BAD_CLIENT
        return self._error(ApiError(fault.status, fault.code or _USUAL_ISSUES.get(fault.status)))

    def sign(self, event: Json, secret: str, url: str) -> Webhook:
        return signatures.sign(self._merchant, event, secret)

    def _admit(self, request: RecordedRequest) -> Work:
        if (request.method, request.path) == ("POST", _TOKEN_PATH):
            return lambda: self._issue_token(request)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme != "Bearer":
            return already(self._error(ApiError(401)))
        if self.token_expiries.get(token, 0) <= self._merchant.clock():
            return already(oauth_error(401, "invalid_token", "The token is unknown or expired"))
        try:
            route, ids = find_route(request)
            if route.scope not in self.scopes:
                raise ApiError(403, "PERMISSION_DENIED")
            if request.body and "application/json" not in request.headers.get("content-type", ""):
                raise ApiError(415)
            if request.malformed or request.body.lstrip()[:1] not in b"{":
                raise ApiError(400, "INVALID_PARAMETER_SYNTAX")
            key = route, request.headers.get("paypal-request-id", "")
            if key in self._running:
                raise ApiError(409, "PREVIOUS_REQUEST_IN_PROGRESS")
        except ApiError as error:
            return already(self._error(error))
        if route.request_id_hours and key[1]:
            self._running.add(key)
        return lambda: self._execute(request, key, ids)

    def _execute(
        self, request: RecordedRequest, key: tuple[Route, str], ids: tuple[str, ...]
    ) -> Response:
        (route, request_id), now = key, self._merchant.clock()
        self._running.discard(key)
        if key in self._made and now < self._made[key][1]:
            return _as_preferred(request, 200, self._made[key][0])
        try:
            result = route.handle(self._merchant, request, *ids)
        except ApiError as error:
            return self._error(error)
        if isinstance(result, dict):
            return Response.from_json(200, result)
        if request_id:
            self._made[key] = result, now + route.request_id_hours * 3600
        return _as_preferred(request, 201, result)

    def _issue_token(self, request: RecordedRequest) -> Response:
        if request.headers.get("authorization") != self._basic:
            return _BAD_CLIENT
        if request.params.get("grant_type") != "client_credentials":
            return oauth_error(400, "unsupported_grant_type", "Unsupported grant_type")
        token = f"A21AA{self._merchant.new_id(60)}"
        self.token_expiries[token] = self._merchant.clock() + self._token_lifetime
        grant = {"access_token": token, "token_type": "Bearer", "expires_in": self._token_lifetime}
        return Response.from_json(200, grant | {"scope": " ".join(self.scopes.values())})

    def _error(self, error: ApiError) -> Response:
        return error.response(self._merchant.new_id(13).lower())


def _as_preferred(request: RecordedRequest, status: int, made: Order | Refund) -> Response:
    shown = made.render()
    if request.headers.get("prefer") != "return=representation":
        shown = {name: shown[name] for name in ("id", "status", "links")}
    return Response.from_json(status, shown)
