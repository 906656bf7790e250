"""Tests the key and each permission that the gateway needs."""

import re
from typing import NamedTuple

from gateway.domain.records import ProcessorReply
from gateway.processors.base import Probe
from gateway.processors.stripe.api import StripeApi, error_of
from gateway.support.http import NoAnswer


class _Check(NamedTuple):
    what: str
    # As the Dashboard names it.
    permission: str
    method: str
    path: str
    needed_for: str | None = None


# A write is tested with no parameters, so that it can only be refused: as invalid, or as forbidden.
_CHECKS = (
    _Check("read charges", "Charges: Read", "GET", "/v1/charges"),
    _Check("read payment intents", "PaymentIntents: Read", "GET", "/v1/payment_intents"),
    _Check("read customers", "Customers: Read", "GET", "/v1/customers"),
    _Check("read refunds", "Refunds: Read", "GET", "/v1/refunds"),
    _Check("make refunds", "Refunds: Write", "POST", "/v1/refunds"),
    _Check("read invoices", "Invoices: Read", "GET", "/v1/invoices", "invoices and credit notes"),
    _Check("issue credit notes", "Credit notes: Write", "POST", "/v1/credit_notes", "credit notes"),
    _Check(
        "credit a customer's balance",
        "Customers: Write",
        "POST",
        "/v1/customers/cus_none/balance_transactions",
        "balance credits",
    ),
    _Check("read events", "Events: Read", "GET", "/v1/events", "restoring balance credits"),
)
_KEY = "use the key"
_PERMISSION = re.compile(r"\brak_\w+")


async def probe(api: StripeApi) -> list[Probe]:
    probes = [Probe(_KEY)]
    for check in _CHECKS:
        params = "limit=1" if check.method == "GET" else ""
        try:
            reply = await api.call(check.method, check.path, params, account=None)
            problem = _problem(check, reply)
        except NoAnswer as error:
            return [Probe(_KEY, f"Stripe could not be reached ({error}).")]
        except ValueError:
            return [
                Probe(_KEY, f"The answer (HTTP {reply.status}) is not Stripe's. Check base_url.")
            ]
        if reply.status == 401:
            return [
                Probe(_KEY, "Stripe rejected the key. It may be cut short, expired or deleted.")
            ]
        probes.append(Probe(check.what, problem, check.needed_for))
    return probes


def _problem(check: _Check, reply: ProcessorReply) -> str | None:
    if reply.status == 200:
        return None
    error = error_of(reply)
    if reply.status == 403:
        named = _PERMISSION.search(error.message or "")
        aside = f" ({named[0]})" if named else ""
        return f'The key lacks the permission "{check.permission}"{aside}.'
    if check.method == "POST" and reply.status in (400, 404):
        return None
    return f"Stripe answered HTTP {reply.status}."
