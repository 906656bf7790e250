"""The payment accounting report: a row for each booking, which moves money between registers."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

ZONE = "Europe/Amsterdam"
_RECEIVED, _AUTHORISED = "Received (PC)", "Authorised (PC)"
_CAPTURED, _PAYABLE = "Captured (PC)", "Payable (SC)"
_COLUMNS = (
    *("Company Account", "Merchant Account", "Psp Reference", "Merchant Reference"),
    *("Payment Method", "Booking Date", "TimeZone", "Main Currency", "Main Amount", "Record Type"),
    *("Payment Currency", _RECEIVED, _AUTHORISED, _CAPTURED, "Settlement Currency", _PAYABLE),
    *("Commission (SC)", "Markup (SC)", "Scheme Fees (SC)", "Interchange (SC)"),
    *("Processing Fee Currency", "Processing Fee (FC)", "User Name", "Payment Method Variant"),
    *("Modification Merchant Reference", "Modification Psp Reference"),
)
_SHOPPER_COLUMNS = ("Shopper Reference", "Shopper Email")
REGISTERS = {
    "Received": {_RECEIVED: 1},
    "Refused": {_RECEIVED: -1},
    "Authorised": {_RECEIVED: -1, _AUTHORISED: 1},
    "Cancelled": {_AUTHORISED: -1},
    "SentForSettle": {_AUTHORISED: -1, _CAPTURED: 1},
    "CaptureFailed": {_CAPTURED: -1},
    "Settled": {_CAPTURED: -1, _PAYABLE: 1},
    "SentForRefund": {_CAPTURED: -1},
    "RefundFailed": {_CAPTURED: 1},
    "Refunded": {_CAPTURED: 1, _PAYABLE: -1},
    "RefundedReversed": {_PAYABLE: 1},
    "Chargeback": {_PAYABLE: -1},
    "ChargebackReversed": {_PAYABLE: 1},
    "SecondChargeback": {_PAYABLE: -1},
    "Fee": {_PAYABLE: -1, "Scheme Fees (SC)": 1},
}
# Adyen's own table, which departs from ISO 4217 for CLP, CVE, IDR and ISK.
_DECIMALS = {
    **dict.fromkeys(("CVE", "DJF", "GNF", "IDR", "JPY", "KMF", "KRW", "PYG"), 0),
    **dict.fromkeys(("RWF", "UGX", "VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}


@dataclass(slots=True, eq=False)
class Booking:
    at: float
    record_type: str
    amount: int
    currency: str
    cells: dict[str, str | None]
    """The columns that name the payment, its shopper and the modification."""


def write_csv(bookings: Iterable[Booking], zone: str, shopper_columns: bool) -> str:
    text = io.StringIO()
    columns = _COLUMNS + _SHOPPER_COLUMNS if shopper_columns else _COLUMNS
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for booking in sorted(bookings, key=lambda one: one.at):
        booked = datetime.fromtimestamp(booking.at, ZoneInfo(zone))
        signs, currency = REGISTERS[booking.record_type], booking.currency
        decimals = _DECIMALS.get(currency, 2)
        amount = Decimal(booking.amount).scaleb(-decimals)
        amounts = {name: sign * amount for name, sign in {"Main Amount": 1, **signs}.items()}
        writer.writerow(
            {
                **booking.cells,
                **{name: f"{value:.{max(decimals, 2)}f}" for name, value in amounts.items()},
                "Booking Date": f"{booked:%Y-%m-%d %H:%M:%S}",
                "TimeZone": booked.tzname(),
                "Record Type": booking.record_type,
                "Main Currency": currency,
                "Payment Currency": currency,
                "Settlement Currency": currency if _PAYABLE in signs else None,
            }
        )
    return text.getvalue()
