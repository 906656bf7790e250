"""Each route and tool, called by a scoped key on its own things, another's, and nobody's.

The cases are checked against the gateway's own tables, so that a new route cannot be left out.
"""

import json
from dataclasses import dataclass
from string import Template

import pytest

from gateway.config import load_config
from gateway.config.extra_routes import EXTRA_ROUTES
from gateway.domain.actors import Role
from gateway.processors.stripe.actions.catalogue import RECIPES
from gateway.web.api.endpoints import ENDPOINTS
from gateway.web.mcp.tools import TOOLS
from gateway.web.operations.scoping import OPEN_TO_SCOPED_KEYS
from gateway.web.proxy.square.surface import SQUARE_JUDGED, SquareSurface
from gateway.web.proxy.stripe import StripeSurface
from tests.helpers import mcp_clients
from tests.helpers.actions import ACTION_OVER_100, with_actions
from tests.helpers.api import error
from tests.helpers.deployment import OVER_100
from tests.web.scoped import customers
from tests.web.scoped.conftest import ANN, BOB

# In a case, `$charge` is the charge of whoever is being tried, and `$my_charge` the key's own.
_PAYMENTS = [{"transactionId": f"${one}"} for one in ("charge", "intent", "invoice", "sq_payment")]
_GIFT = {"amount": 7, "creditType": "goodwill", "customerId": "$my_customer"}
_SMALL = {"amount": 3, "transactionId": "$my_charge"}
_ITEMS = {"items": [{"sku": "B"}]}
_SEARCHES = [{by: f"${by}"} for by in ("email", "customer", "invoice", "order")]
_CUSTOMERS = [{}, {"email": "$email"}, {"customer": "$customer"}]
_NOW = {"subscriptionId": "$plan", "when": "now"}
OPERATIONS = {
    "find_subscriptions": _CUSTOMERS,
    "find_invoices": _CUSTOMERS,
    "find_disputes": [{"transactionId": "$disputed"}],
    "preview_action": [_NOW | {"kind": "cancel_subscription", "unusedTime": "credit"}],
    "cancel_payment": [{"paymentIntentId": "$authorised"}],
    "discount": [{"subscriptionId": "$plan", "couponId": "$my_coupon"}],
    # Here and below, one is a repeat of what the agent's own key asked for.
    "pause_subscription": [{"subscriptionId": "$waiting", "change": "pause", "unusedTime": "none"}],
    "cancel_subscription": [
        _NOW | {"subscriptionId": "$ended", "unusedTime": "none"},
        _NOW | {"unusedTime": "refund"},
    ],
    "void_invoice": [{"invoiceId": "$open_invoice", "how": "void"}],
    "accept_dispute": [{"disputeId": "$dispute"}],
    "get_action": [{"actionId": "$action"}, {"actionId": "$held_action"}],
    "withdraw_action": [{"actionId": "$held_action"}],
    "create_refund": [
        *(one | {"amount": n} for n, one in enumerate(_PAYMENTS, 20)),
        # A repeat, by its content, of what the agent's own key asked for.
        {"transactionId": "$charge", "amount": 50_000},
        _SMALL | {"returnId": "$return"},
        {"transactionId": "$charge", "items": [{"sku": "C"}]},
    ],
    "create_split_refund": [
        {"splits": [{"transactionId": one, "amount": 4} for one in ("$my_charge", "$other_charge")]}
    ],
    "stripe_refund": [
        {"charge": "$charge", "amount": 31},
        {"invoice": "$invoice", "amount": 32},
        {"charge": "$charge", "payment_intent": "$my_intent", "amount": 33},
        {"charge": "$my_charge", "payment_intent": "$intent", "amount": 34},
    ],
    "preview_refund": [*_PAYMENTS, _SMALL | {"returnId": "$return"}],
    "check_eligibility": _PAYMENTS,
    "get_dispute_risk": _PAYMENTS,
    "get_payment": _PAYMENTS,
    "flag_payment": [{"transactionId": "$other_charge", "reason": "Odd"}],
    "find_payments": _SEARCHES,
    "get_orders": [{}, *_SEARCHES, *_PAYMENTS],
    "get_refund": [{"refundId": f"${one}"} for one in ("request", "refund", "approval")],
    "list_refunds": [{}, {"transactionId": "$charge"}, {"status": "pending"}],
    "get_approval": [{"approvalId": "$approval"}, {"approvalId": "$held"}],
    "list_approvals": [{}],
    "list_pending_approvals": [{}],
    "issue_store_credit": [
        _GIFT | {"transactionId": "$charge"},
        _GIFT | {"transactionId": "$my_other_charge", "customerId": "$email"},
        _GIFT | {"transactionId": "$my_other_charge", "customerId": "$customer", "amount": 8},
        _GIFT | {"refundId": "$request", "amount": 9},
    ],
    "get_store_credit": [{"creditId": "$credit"}, {"creditId": "$held_credit"}],
    "list_store_credits": [{}, {"customerId": "$email"}],
    "list_redemptions": [{"creditId": "$credit"}],
    "create_return": [_ITEMS | {"transactionId": "$charge"}, _ITEMS | {"refundId": "$request"}],
    "get_return": [{"returnId": "$return"}],
    "track_return": [{"returnId": "$return"}],
    "list_returns": [{}, {"customerId": "$email"}],
    "get_policy": [{"policyId": "current"}],
    "cancel_refund": [{"refundId": "$held"}],
    "cancel_return": [{"returnId": "$return"}],
}

REFUSED = ()
STRIPE = {
    "POST /v1/refunds": [
        "/v1/refunds?charge=$charge&amount=41",
        "/v1/refunds?payment_intent=$intent&amount=42&expand[]=charge",
        "/v1/refunds?charge=$charge&payment_intent=$my_intent&amount=43",
    ],
    "POST /v1/charges/{id}/refund": ["/v1/charges/$charge/refund?amount=44"],
    "POST /v1/charges/{id}/refunds": ["/v1/charges/$charge/refunds?amount=45"],
    "POST /v1/credit_notes": ["/v1/credit_notes?invoice=$invoice&amount=46&credit_amount=46"],
    "POST /v1/customers/{id}/balance_transactions": [
        "/v1/customers/$customer/balance_transactions?amount=-47&currency=usd"
    ],
    "GET /v1/balance_transactions/{id}": ["/v1/balance_transactions/$txn"],
    "GET /v1/charges": [
        "/v1/charges?customer=$customer&limit=1&expand[]=data.customer",
        "/v1/charges?payment_intent=$intent",
        "/v1/charges?customer=$my_customer&starting_after=$charge",
        "/v1/charges?customer=$my_customer&ending_before=$charge",
    ],
    "GET /v1/charges/{id}": ["/v1/charges/$charge?expand[0]=customer&expand[1]=refunds"],
    "GET /v1/charges/{id}/refunds": [
        "/v1/charges/$charge/refunds",
        "/v1/charges/$my_charge/refunds?starting_after=$refund",
    ],
    "GET /v1/charges/{id}/refunds/{id}": [
        "/v1/charges/$charge/refunds/$my_refund",
        "/v1/charges/$my_charge/refunds/$refund",
    ],
    "GET /v1/checkout/sessions": [
        "/v1/checkout/sessions?customer=$customer",
        "/v1/checkout/sessions?payment_intent=$intent",
        "/v1/checkout/sessions?subscription=$subscription",
    ],
    "GET /v1/checkout/sessions/{id}": ["/v1/checkout/sessions/$session"],
    "GET /v1/checkout/sessions/{id}/line_items": ["/v1/checkout/sessions/$session/line_items"],
    "GET /v1/credit_notes": [
        "/v1/credit_notes?customer=$customer",
        "/v1/credit_notes?invoice=$invoice",
    ],
    "GET /v1/credit_notes/{id}": [
        "/v1/credit_notes/$credit_note",
        "/v1/credit_notes/preview?invoice=$invoice&amount=5&credit_amount=5&email_type=none",
    ],
    "GET /v1/credit_notes/{id}/lines": ["/v1/credit_notes/$credit_note/lines"],
    "GET /v1/customers": ["/v1/customers", "/v1/customers?email=$email"],
    "GET /v1/customers/{id}": ["/v1/customers/$customer"],
    "GET /v1/customers/{id}/balance_transactions": [
        "/v1/customers/$customer/balance_transactions",
        "/v1/customers/$my_customer/balance_transactions?starting_after=$balance",
    ],
    "GET /v1/customers/{id}/balance_transactions/{id}": [
        "/v1/customers/$customer/balance_transactions/$balance",
        "/v1/customers/$my_customer/balance_transactions/$balance",
    ],
    "GET /v1/disputes": ["/v1/disputes?charge=$charge", "/v1/disputes?payment_intent=$intent"],
    "GET /v1/disputes/{id}": ["/v1/disputes/$dispute"],
    "GET /v1/invoice_payments": [
        "/v1/invoice_payments?invoice=$invoice",
        "/v1/invoice_payments?payment[type]=payment_intent&payment[payment_intent]=$intent",
    ],
    "GET /v1/invoice_payments/{id}": ["/v1/invoice_payments/$invoice_payment"],
    "GET /v1/invoices": [
        "/v1/invoices?customer=$customer&status=paid",
        "/v1/invoices?subscription=$subscription",
    ],
    "GET /v1/invoices/{id}": ["/v1/invoices/$invoice"],
    "GET /v1/invoices/{id}/lines": ["/v1/invoices/$invoice/lines"],
    "GET /v1/payment_intents": ["/v1/payment_intents?customer=$customer&created[gte]=1"],
    "GET /v1/payment_intents/{id}": ["/v1/payment_intents/$intent"],
    "GET /v1/prices": REFUSED,
    "GET /v1/prices/{id}": REFUSED,
    "GET /v1/products": REFUSED,
    "GET /v1/products/{id}": REFUSED,
    "GET /v1/refunds": ["/v1/refunds?charge=$charge", "/v1/refunds?payment_intent=$intent"],
    "GET /v1/refunds/{id}": ["/v1/refunds/$refund", "/v1/refunds/$request"],
    "GET /v1/subscription_items": ["/v1/subscription_items?subscription=$subscription"],
    "GET /v1/subscription_items/{id}": ["/v1/subscription_items/$item"],
    "GET /v1/subscriptions": ["/v1/subscriptions?customer=$customer"],
    "GET /v1/subscriptions/{id}": ["/v1/subscriptions/$subscription"],
    "POST /v1/customers/{id}": ["/v1/customers/$customer?name=Changed"],
    "POST /v1/subscriptions/{id}": ["/v1/subscriptions/$subscription?cancel_at_period_end=true"],
    "DELETE /v1/subscriptions/{id}": ["/v1/subscriptions/$subscription"],
}

# Each route's first case is a repeat, where the agent's own key has used that route.
STRIPE_ACTIONS = {
    "POST /v1/payment_intents/{id}/cancel": ["/v1/payment_intents/$authorised/cancel"],
    "POST /v1/subscriptions/{id}": [
        "/v1/subscriptions/$plan?discounts[0][coupon]=$my_coupon",
        "/v1/subscriptions/$plan?cancel_at_period_end=true",
        "/v1/subscriptions/$plan?cancel_at_period_end=false",
    ],
    "POST /v1/subscriptions/{id}/pause": [
        "/v1/subscriptions/$waiting/pause?bill_for[unused_time_from][type]=none"
    ],
    "POST /v1/subscriptions/{id}/resume": ["/v1/subscriptions/$plan/resume"],
    "DELETE /v1/subscriptions/{id}": [
        "/v1/subscriptions/$ended",
        "/v1/subscriptions/$plan?prorate=true",
    ],
    "POST /v1/invoices/{id}/mark_uncollectible": ["/v1/invoices/$open_invoice/mark_uncollectible"],
    "POST /v1/invoices/{id}/void": ["/v1/invoices/$open_invoice/void"],
    "POST /v1/disputes/{id}/close": ["/v1/disputes/$dispute/close"],
    "GET /v1/actions/{id}": ["/v1/actions/$action"],
}
# What the key's own customer gets, where that is no success.
_OWN_REFUSALS = {"pause": "approval_pending", "resume": "action_not_possible"}

_WHOSE = {"customer_ids": ["$sq_customer"]}
_MONEY = {"amount_money": {"amount": 51, "currency": "USD"}, "idempotency_key": "k"}
SQUARE = {
    "POST /v2/refunds": [_MONEY | {"payment_id": "$sq_payment"}],
    "GET /v2/customers": ["/v2/customers"],
    "GET /v2/customers/{id}": ["/v2/customers/$sq_customer"],
    "POST /v2/customers/search": [
        {},
        {"query": {"filter": {"email_address": {"exact": "$email"}}}},
    ],
    "GET /v2/disputes": REFUSED,
    "GET /v2/disputes/{id}": ["/v2/disputes/$sq_dispute"],
    "GET /v2/invoices": REFUSED,
    "GET /v2/invoices/{id}": ["/v2/invoices/$sq_invoice"],
    "POST /v2/invoices/search": [{}, {"query": {"filter": _WHOSE}}],
    "GET /v2/locations": REFUSED,
    "GET /v2/locations/{id}": REFUSED,
    "GET /v2/orders/{id}": ["/v2/orders/$sq_order", "/v2/orders/$sq_till_order"],
    "POST /v2/orders/batch-retrieve": [
        {"order_ids": ["$sq_order"]},
        {"order_ids": ["$my_sq_order", "$sq_till_order"]},
    ],
    "POST /v2/orders/search": [{}, {"query": {"filter": {"customer_filter": _WHOSE}}}],
    "GET /v2/payments": REFUSED,
    "GET /v2/payments/{id}": ["/v2/payments/$sq_payment"],
    "GET /v2/refunds": REFUSED,
    "GET /v2/refunds/{id}": ["/v2/refunds/$sq_refund", "/v2/refunds/$sq_request"],
    "GET /v2/subscriptions/{id}": ["/v2/subscriptions/$sq_subscription"],
    "POST /v2/subscriptions/search": [{}, {"query": {"filter": _WHOSE}}],
}


@dataclass
class Trial:
    """Ann's key, and what she, Bob and nobody have."""

    key: str
    ann: dict
    bob: dict

    def fill(self, case, whose):
        mine = {f"my_{kind}": one for kind, one in self.ann.items()}
        return json.loads(Template(json.dumps(case)).substitute(whose | mine))

    def check(self, case, anothers, nobodys, own):
        """Each answer is a status and a text."""
        status, text = anothers
        for kind, one in self.bob.items():
            named = customers.nobody(self.bob)[kind]
            text = text.replace(one, named) if f"${kind}" in json.dumps(case) else text
        assert (status, text) == nobodys, case
        assert [one for one in self.bob.values() if one in text + own[1]] == [], case
        assert own[0] in (200, 201, 202), (case, own)
        assert json.loads(own[1]) not in ({}, {"data": [], "error": None}), case

    def run(self, case, call):
        people = (self.bob, customers.nobody(self.bob), self.ann)
        answers = [call(self.fill(case, whose)) for whose in people]
        self.check(case, *((one.status_code, one.text) for one in answers))


@pytest.fixture
def trial(deployment, square, unstarted_api, scoped):
    """Afterwards, nothing of Bob's has changed."""
    shelves, shop = customers.shelves(deployment, square), deployment.add_shop()
    rules = [OVER_100 | {"applies_to": ["refund", "store_credit"]}, ACTION_OVER_100]
    with_actions(deployment, rules=rules, agent={"allow_routes": list(EXTRA_ROUTES)})
    ann, bob = (
        customers.customer(deployment, unstarted_api, square, shop, shelves, email)
        for email in (ANN, BOB)
    )

    def bobs():
        at_stripe = ("customer", "charge", "other_charge", "invoice", "subscription")
        at_stripe += ("plan", "waiting", "authorised", "open_invoice", "dispute")
        owner = deployment.runtime.context.ledger.payer_key(BOB)
        return (
            [deployment.stripe.retrieve(bob[kind]) for kind in at_stripe],
            square.paid(bob["sq_payment"]),
            deployment.sql("SELECT subject FROM owners WHERE owner_key = ? ORDER BY 1", owner),
            [deployment.record(bob[held]).state for held in ("held", "held_action")],
            unstarted_api.get(f"/returns/{bob['return']}").json(),
        )

    before = bobs()
    yield Trial(scoped(email=ANN), ann, bob)
    assert bobs() == before


def test_every_operation_and_route_has_a_case():
    operations = {one.operation for one in (*ENDPOINTS, *TOOLS)}
    assert OPERATIONS.keys() == OPEN_TO_SCOPED_KEYS
    assert {one.name for one in operations if Role.AGENT in one.roles} - OPERATIONS.keys() == {
        "create_scoped_key",
        "end_scoped_key",
    }
    assert STRIPE.keys() == {*StripeSurface.routes, *EXTRA_ROUTES}
    assert STRIPE_ACTIONS.keys() == {"GET /v1/actions/{id}", *(r.route for r in RECIPES.values())}
    assert SQUARE.keys() == set(SquareSurface.routes)


@pytest.mark.both_databases
def test_the_api(trial, unstarted_api):
    def call(endpoint, given):
        named = {name: given.pop(name, "x") for name in endpoint.pattern.groupindex}
        path = endpoint.path.format(**named).removeprefix("/v1")
        options = {"params" if endpoint.method == "GET" else "json": given}
        return unstarted_api.call(endpoint.method, path, by=trial.key, **options)

    for name, cases in OPERATIONS.items():
        # Another route to the same operation would only repeat what the first has done.
        for endpoint in [one for one in ENDPOINTS if one.operation.name == name][:1]:
            for case in cases:
                trial.run(case, lambda given, endpoint=endpoint: call(endpoint, given))
    for endpoint in ENDPOINTS:
        if endpoint.operation.name not in OPERATIONS:
            error(call(endpoint, {}), 403, "role_not_allowed")


async def test_mcp(trial, deployment):
    async def answer(client, tool, given):
        body = await mcp_clients.use(client, tool.name, **given)
        return 400 if body["error"] else 200, json.dumps(body)

    order, people = list(OPERATIONS), (trial.bob, customers.nobody(trial.bob), trial.ann)
    tools = [tool for tool in TOOLS if tool.operation.name in order]
    async with mcp_clients.connect(deployment, by=trial.key) as client:
        for tool in sorted(tools, key=lambda tool: order.index(tool.operation.name)):
            # The API's test has been through all the cases of an operation that it shares.
            is_shared = any(one.operation is tool.operation for one in ENDPOINTS)
            for case in OPERATIONS[tool.operation.name][: 1 if is_shared else None]:
                answers = [await answer(client, tool, trial.fill(case, one)) for one in people]
                trial.check(case, *answers)
        for tool in set(TOOLS) - set(tools):
            assert "role_not_allowed" in (await answer(client, tool, {}))[1]


def test_the_surfaces_and_errors(trial, deployment, square, unstarted_api, scoped):
    def to_stripe(method, target):
        path, _, form = target.partition("?")
        if method == "POST":
            return deployment.call(method, path, agent=trial.key, content=form)
        return deployment.call(method, target, agent=trial.key)

    def to_square(method, path, case):
        if method == "POST":
            return deployment.call(method, f"/square{path}", agent=trial.key, json=case)
        return deployment.call(method, f"/square{case}", agent=trial.key)

    def try_stripe(only=""):
        for route, cases in STRIPE.items():
            method, path = route.split()
            for case in cases if route.startswith(only) else ():
                trial.run(case, lambda target, method=method: to_stripe(method, target))
            if cases is REFUSED:
                assert "route_not_allowed" in to_stripe(method, path.replace("{id}", "a_1")).text

    def try_actions():
        people = (trial.bob, customers.nobody(trial.bob), trial.ann)
        for route, cases in STRIPE_ACTIONS.items():
            for case in cases:
                answers = [to_stripe(route.split()[0], trial.fill(case, one)) for one in people]
                anothers, nobodys, own = ((one.status_code, one.text) for one in answers)
                if refusal := _OWN_REFUSALS.get(route.rpartition("/")[2]):
                    assert refusal in own[1], case
                assert anothers[0] == 404, case
                trial.check(case, anothers, nobodys, (200, own[1]) if refusal else own)
        # A granted action would take precedence over `allow_routes`.
        deployment.configure(rules=[OVER_100], agent={"actions": []})
        deployment.run(deployment.runtime.reload(load_config(deployment.config_path)))

    def try_square(but=()):
        for route, cases in SQUARE.items():
            method, path = route.split()
            for case in () if route in but else cases:
                trial.run(case, lambda given, at=(method, path): to_square(*at, given))
            if cases is REFUSED:
                assert "ROUTE_NOT_ALLOWED" in to_square(method, "", path.replace("{id}", "A")).text

    check_errors_are_only_for_the_customer(trial, deployment, unstarted_api)
    try_actions()
    try_stripe()
    try_square()
    trial.key = scoped(customer=trial.ann["customer"])
    try_stripe("GET")
    trial.key = scoped(customer=trial.ann["sq_customer"])
    try_square(but=SQUARE_JUDGED)


def check_errors_are_only_for_the_customer(trial, deployment, unstarted_api):
    """Each of these describes a payment."""

    def through(call, case, code):
        anothers, nobodys, own = (
            call(trial.fill(case, whose))
            for whose in (trial.bob, customers.nobody(trial.bob), trial.ann)
        )
        assert code in own.text, own.text
        assert anothers.status_code == 404
        texts = ((one.status_code, one.text) for one in (anothers, nobodys))
        trial.check(case, *texts, (200, own.text))

    def post(path):
        return lambda given: unstarted_api.post(path, by=trial.key, **given)

    def note(form):
        return deployment.call("POST", "/v1/credit_notes", agent=trial.key, data=form)

    def at_square(body):
        return deployment.call("POST", "/square/v2/refunds", agent=trial.key, json=body)

    refund = post("/refunds")
    through(refund, {"transactionId": "$split_invoice", "amount": 1}, "payment_ambiguous")
    through(refund, {"transactionId": "$charge", "amount": 10**9}, "amount_too_large")
    through(refund, {"transactionId": "$charge", "amount": 111}, "duplicate_refund")
    through(refund, _SMALL | {"transactionId": "$my_invoice", "returnId": "$return"}, "another pay")
    through(post("/returns"), {"transactionId": "$charge", "items": [{"sku": "Z"}]}, "order")
    through(post("/store-credit"), _GIFT | {"refundId": "$held_credit"}, "does not say which")
    through(note, {"invoice": "$invoice", "amount": "999999"}, "Stripe would not issue")
    stale = _MONEY | {"payment_id": "$sq_payment", "payment_version_token": "old"}
    through(at_square, stale, "VERSION_MISMATCH")
