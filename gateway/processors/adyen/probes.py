"""Tests the API key, the merchant account, and the role that refunds need."""

import json

from gateway.processors.adyen.api import API_VERSION, AdyenApi, Error
from gateway.processors.base import Probe
from gateway.support.http import NoAnswer

_KEY, _ACCOUNT, _REFUNDS = "use the key", "use the merchant account", "make refunds"
_UNKNOWN_ACCOUNT = "901"
_ROLE = "Merchant PAL Webservice role"


async def probe(api: AdyenApi) -> list[Probe]:
    body = json.dumps({"merchantAccount": api.merchant_account})
    try:
        methods = await api.post(f"/{API_VERSION}/paymentMethods", body)
        # With no payment and no amount, this can only be refused: as invalid, or as forbidden.
        refund = await api.post(f"/{API_VERSION}/payments/{'0' * 16}/refunds", body)
        codes = {Error.of(reply).code for reply in (methods, refund) if reply.status != 200}
    except NoAnswer as error:
        return [Probe(_KEY, f"Adyen could not be reached ({error}).")]
    except ValueError:
        return [Probe(_KEY, "The answer is not one of Adyen's Checkout API. Check base_url.")]
    if refund.status == 404:
        return [Probe(_KEY, "Adyen has no Checkout API at that address. Check base_url.")]
    if refund.status == 401:
        return [
            Probe(_KEY, "Adyen rejected the key. A test key and a live key each have a base_url.")
        ]
    if _UNKNOWN_ACCOUNT in codes:
        return [Probe(_KEY), Probe(_ACCOUNT, f"The key does not reach {api.merchant_account}.")]
    problem = None
    if refund.status == 403:
        problem = f'The key\'s credential lacks the "{_ROLE}", or this address is not allowed.'
    elif refund.status not in (400, 422):
        problem = f"Adyen answered HTTP {refund.status}."
    return [Probe(_KEY), Probe(_ACCOUNT), Probe(_REFUNDS, problem)]
