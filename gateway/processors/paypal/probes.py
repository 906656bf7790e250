"""Tests the app's credentials, and each of its features that the gateway needs."""

from datetime import timedelta
from urllib.parse import urlencode

from gateway.domain.time import Clock, iso
from gateway.processors.base import Probe
from gateway.processors.paypal import objects, transactions
from gateway.processors.paypal.api import PayPalApi, SecretRejected
from gateway.support.http import NoAnswer

_KEY = "use the key"
_HINT = 'Check base_url too: a sandbox app needs "https://api-m.sandbox.paypal.com".'
# Nothing has this id, so a call about it can only be refused: as missing, or as forbidden.
_NO_ID = "0" * 17
_NO_CAPTURE = f"{objects.CAPTURES}/{_NO_ID}"


async def probe(api: PayPalApi, clock: Clock) -> list[Probe]:
    day = {"start_date": iso(clock() - timedelta(days=3)), "end_date": iso(clock() - timedelta(2))}
    a_cent = '{"amount": {"value": "0.01", "currency_code": "USD"}}'
    probes = [Probe(_KEY)]
    # What is tested, the app's feature behind it, the answer of one that has it, and the call.
    for what, feature, expected, call in (
        ("read payments and refunds", "Accept payments", 404, ("GET", _NO_CAPTURE, "")),
        ("read orders", "Accept payments", 404, ("GET", f"{objects.ORDERS}/{_NO_ID}", "")),
        ("make refunds", "Accept payments", 404, ("POST", f"{_NO_CAPTURE}/refund", a_cent)),
        ("read disputes", "Customer disputes", 200, ("GET", objects.DISPUTES, "page_size=1")),
        (
            "search transactions",
            "Transaction search",
            200,
            ("GET", transactions.PATH, urlencode(day | {"transaction_type": "T1107"})),
        ),
    ):
        try:
            reply = await api.call(*call)
            if reply.status != 200 and not objects.is_unauthenticated(reply):
                objects.Error.of(reply)
        except SecretRejected:
            return [Probe(_KEY, f"PayPal rejected the client id or its secret. {_HINT}")]
        except NoAnswer as error:
            return [Probe(_KEY, f"PayPal could not be reached ({error}).")]
        except ValueError:
            return [
                Probe(_KEY, f"The answer (HTTP {reply.status}) is not PayPal's. Check base_url.")
            ]
        problem = None
        if reply.status in (401, 403):
            problem = f'The app lacks the feature "{feature}". One just added can take hours.'
        elif reply.status != expected:
            problem = f"PayPal answered HTTP {reply.status}."
        probes.append(Probe(what, problem))
    return probes
