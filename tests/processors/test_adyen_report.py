"""Adyen's report, as Adyen writes it and as people save it."""

import csv
import io
import tracemalloc
import zipfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.domain.time import Period
from gateway.processors.adyen.events import Step
from gateway.processors.adyen.report import Report
from gateway.processors.adyen.report_table import AS_PAID
from gateway.processors.event_store import BadReport

PAYMENT, REFUND, TAG = "PAYMENT000000001", "REFUND0000000001", "ref_" + "a" * 31
ROW = {
    "Merchant Account": "Shop",
    "Psp Reference": PAYMENT,
    "Merchant Reference": "order-1",
    "Booking Date": "2026-03-25 14:30:00",
    "TimeZone": "CET",
    "Record Type": "SentForRefund",
    "Payment Currency": "EUR",
    "Authorised (PC)": "",
    "Captured (PC)": "-1234.50",
    "Modification Psp Reference": REFUND,
    "Modification Merchant Reference": f"Damaged, and late {TAG}",
    "Shopper Reference": "pat",
    "Shopper Email": "Pat@Shop.example",
    "User Name": "ws",
}


def written(*changes, separator=",", without=(), row=ROW):
    """A row for each change to `row`."""
    text, names = io.StringIO(), [name for name in row if name not in without]
    writer = csv.DictWriter(
        text, names, delimiter=separator, lineterminator="\n", extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows(row | change for change in changes or [{}])
    return text.getvalue()


def with_main(*changes, without=()):
    main = {"Main Currency": "EUR", "Main Amount": "1234.50"}
    return written(*changes, without=without, row=main | ROW)


def read(content, zone=None):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    report = Report(file, "Shop", lambda name: f"#{name}", zone and ZoneInfo(zone))
    return list(report.events()), report.summary()


def only(content, zone=None):
    (event,), _ = read(content, zone)
    return event


def refusal(content, zone=None):
    with pytest.raises(BadReport) as raised:
        read(content, zone)
    return str(raised.value)


def zipped(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("report.csv"), text, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def test_a_refunds_row():
    assert only(written()).model_dump(exclude_defaults=True) == {
        "step": Step.REFUNDED,
        "payment": PAYMENT,
        "reference": REFUND,
        "value": 123450,
        "currency": "EUR",
        "at": datetime(2026, 3, 25, 13, 30, tzinfo=UTC),
        "is_from_report": True,
        "is_verified": True,
        "tag": TAG,
        "customer": "#pat",
        "email": "#pat@shop.example",
    }


@pytest.mark.parametrize(
    ("record_type", "step", "reference", "value"),
    [
        ("Authorised", Step.AUTHORISED, PAYMENT, 700),
        ("Refused", Step.REFUSED, PAYMENT, None),
        ("SentForSettle", Step.CAPTURED, REFUND, 500),
        ("CaptureFailed", Step.CAPTURE_FAILED, REFUND, 500),
        ("Expired", Step.CANCELLED, REFUND, None),
        ("Refunded", Step.REFUNDED, REFUND, 500),
        ("RefundedExternallyWithInfo", Step.REFUNDED, REFUND, 500),
        ("RefundedInstallment", Step.REFUNDED, REFUND, None),
        ("RefundFailed", Step.REFUND_FAILED, REFUND, 500),
        ("refunded reversed", Step.REFUND_FAILED, REFUND, 500),
        ("ChargebackReversed", Step.CHARGEBACK, REFUND, None),
        ("SecondChargeback", Step.DISPUTE_LOST, REFUND, None),
    ],
)
def test_what_each_record_type_means(record_type, step, reference, value):
    registers = {"Authorised (PC)": "7.00", "Captured (PC)": "5.00"}
    event = only(written({"Record Type": record_type, **registers}))
    assert (event.step, event.reference, event.value) == (step, reference, value)


def test_other_rows_are_counted_and_this_accounts_give_the_period():
    fee = {"Record Type": "Fee", "Booking Date": "2026-03-30 09:00:00", "TimeZone": "CEST"}
    other = {"Merchant Account": "Other", "Booking Date": "2026-04-30 09:00:00"}

    events, summary = read(written(fee, {}, other))

    assert (len(events), summary.skipped, summary.of_other_accounts) == (1, {"Fee": 1}, 1)
    assert summary.period == Period(
        datetime(2026, 3, 24, 23, tzinfo=UTC), datetime(2026, 3, 30, 7, tzinfo=UTC)
    )


SAVED = {
    "a byte order mark and CRLF": "\ufeff" + written().replace("\n", "\r\n"),
    "a sep= line": "sep=;\n" + written({"Captured (PC)": "-1234,5"}, separator=";"),
    "tabs": written(separator="\t"),
    "a title, and blank lines": "March\n\n" + written().replace("\n", "\n\n" + "," * 13 + "\n"),
    "other spellings": written().replace("Psp Reference", " PSP_reference").replace("eZ", "e z"),
    "no-break spaces": written().replace(" ", "\u00a0"),
    "only the main amount": with_main(without=AS_PAID),
    "an empty register": with_main({"Captured (PC)": ""}),
    "a converted main amount": with_main({"Main Currency": "USD", "Main Amount": "1300.00"}),
    "no last line break": written().rstrip(),
    "another order": "".join(
        "\t".join(reversed(line.split("\t"))) + "\n"
        for line in written(separator="\t").splitlines()
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved_it_says_the_same(how):
    assert only(SAVED[how]) == only(written())


@pytest.mark.parametrize(
    ("text", "currency", "value"),
    [
        *((text, "EUR", 100000) for text in ("1,000.00", "1.000,00", "1\u202f000", "1'000.00")),
        *((text, "EUR", 1250) for text in ("12.5", "12,50", "(12.50)", "\u221212.5000")),
        ("1,00,000.00", "INR", 10000000),
        ("1,000,000", "JPY", 1000000),
        ("1000.00", "JPY", 1000),
        ("1.250", "KWD", 1250),
        ("0,125", "KWD", 125),
        ("1000", "CLP", 100000),
        ("15000.00", "IDR", 15000),
    ],
)
def test_an_amount_is_exact_in_adyens_units(text, currency, value):
    assert only(written({"Captured (PC)": text, "Payment Currency": currency})).value == value


@pytest.mark.parametrize(
    ("text", "currency", "separator", "why"),
    [
        ("1,000", "EUR", ",", "decimals or thousands"),
        ("1.000", "JPY", ",", "decimals or thousands"),
        ("1,250", "KWD", ",", "decimals or thousands"),
        ("1.250", "KWD", ";", "decimals or thousands"),
        ("10.50", "JPY", ",", "more decimals than JPY"),
        ("0.125", "EUR", ",", "more decimals than EUR"),
        ("0.00", "EUR", ",", "cannot be the amount"),
        *(
            (text, "EUR", ",", "is not an amount")
            for text in ("", "1.2E+07", "12.05.2026", "1,000,00", "Dec 50", "$5", "\u0665", "NaN")
        ),
    ],
)
def test_a_doubtful_amount_is_refused_by_line_and_column(text, currency, separator, why):
    doubtful = {"Captured (PC)": text, "Payment Currency": currency}
    message = refusal(written({"User Name": "two\nlines"}, doubtful, separator=separator))
    assert message.startswith("Line 4, Captured (PC): ")
    assert why in message


@pytest.mark.parametrize(
    ("text", "abbreviation", "zone", "utc"),
    [
        ("25/03/2026 14:30", "CET", None, "2026-03-25 13:30"),
        ("3/25/2026 12:30:00 AM", "UTC", None, "2026-03-25 00:30"),
        ("04.03.2026 14:30", "CET", None, "2026-03-04 13:30"),
        ("2026-10-25 02:30:00", "CEST", None, "2026-10-25 00:30"),
        ("2026-10-25 02:30:00", "CET", "Asia/Kolkata", "2026-10-25 01:30"),
        ("2026-07-01 12:00:00", "IST", "Asia/Kolkata", "2026-07-01 06:30"),
        ("2026-07-01 12:00:00", "IST", "Europe/Dublin", "2026-07-01 11:00"),
        ("2026-11-01 01:30:00", "CST", "America/Chicago", "2026-11-01 07:30"),
        ("2026-07-01 12:00:00", "GST", "Asia/Dubai", "2026-07-01 08:00"),
        ("2026-07-01 12:00:00", "Europe/Paris", "Europe/Paris", "2026-07-01 10:00"),
        ("2026-07-01 12:00:00", "", "Europe/London", "2026-07-01 11:00"),
    ],
)
def test_times(text, abbreviation, zone, utc):
    event = only(written({"Booking Date": text, "TimeZone": abbreviation}), zone)
    assert event.at == datetime.fromisoformat(f"{utc}Z")


def numbered(*endings):
    return [{"Psp Reference": f"88161234567890{ending}"} for ending in endings]


REFUSED = {
    "day or its month first": written({"Booking Date": "04/03/2026 14:30"}),
    "'2026-03-25' is not a date and time": written({"Booking Date": "2026-03-25"}),
    "'46106.6' is not a date and time": written({"Booking Date": "46106.6"}),
    "that exists": written({"Booking Date": "2026-02-30 10:00:00"}),
    "'IST' does not tell the offset. Add --timezone": written({"TimeZone": "IST"}),
    "no TimeZone column. Add --timezone": written(without=["TimeZone"]),
    "Main Currency: 'USD' is not EUR": with_main({}, {"Main Currency": "USD"}, without=AS_PAID),
    "add Captured (PC) to": with_main({"Main Currency": "USD"}, without=["Captured (PC)"]),
    "Captured (PC): an empty cell": with_main({"Main Currency": "USD", "Captured (PC)": ""}),
    "Psp Reference: '8.81612E+15' has been rounded": written({"Psp Reference": "8.81612E+15"}),
    "Shopper Reference: '1,2E+11' has been rounded": written({"Shopper Reference": "1,2E+11"}),
    "keeps only 15 digits": written(*numbered(10, 20, 30, 40)),
    "as 8816123456789010 does": written(*numbered(10), separator=";"),
    "an empty cell is not a PSP reference": written({"Modification Psp Reference": ""}),
    "'123450' may have lost its decimal": written({"Captured (PC)": "123450"}, separator=";"),
    "is not a currency code": written({"Payment Currency": "\u20ac"}),
    "add Modification Merchant Reference to": written(without=["Modification Merchant Reference"]),
    "Shop, only of A and B": written({"Merchant Account": "B"}, {"Merchant Account": "A"}),
    "does not say whose": written({"Merchant Account": ""}),
    "may be another report": "Merchant Account,Psp Reference,Type,Gross Debit (GC)\n",
    "more than one column named Captured (PC)": written().replace("User Name", "captured pc"),
    "second header": written() + "\ufeff" + written(),
    "line 2 has 13. The file may have been cut short": written()[:-10],
    "Line 2 is not CSV": written()[:-40],
    "ends in Shopper Email with no line break": written(without=["User Name"])[:-4],
    "without quotes": written().replace("-1234.50", "-1234,50"),
    "not as UTF-16": written().encode("utf-16"),
    'save as "CSV UTF-8"': written({"User Name": "Zo\u00eb"}).encode("cp1252"),
    "Unpack a .zip": zipped(written()),
    "has no header": "<html>Sign in</html>",
    "is empty": "",
}


@pytest.mark.parametrize("why", REFUSED)
def test_what_cannot_be_read_is_refused_with_the_cause(why):
    assert why in refusal(REFUSED[why])


def test_a_spreadsheet_may_drop_the_zeros_of_a_whole_amount():
    events, _ = read(written({"Captured (PC)": "20"}, {"Captured (PC)": "12,5"}, separator=";"))
    assert [event.value for event in events] == [2000, 1250]


def test_a_zone_that_contradicts_the_report_is_refused():
    assert "which was CET then" in refusal(written({"TimeZone": "IST"}), "Europe/Paris")


def test_warnings():
    def warned(*rows, **options):
        return " ".join(read(written(*rows, **options))[1].warnings)

    assert warned(*numbered(10, 20, 30, 40, 41)) == ""
    assert "keeps only 15 digits" in warned(*numbered(10))
    assert "links them across processors" in warned(without=["Shopper Email"])
    assert "filtered by status" in warned({"Record Type": "Settled"}, {})
    assert warned({"Record Type": "Settled"}, {"Record Type": "Authorised"}) == ""
    assert "taken to have paid in EUR" in read(with_main(without=AS_PAID))[1].warnings[0]
    assert "scoped keys" in warned(without=["Shopper Reference"])


def test_memory_does_not_grow_with_the_rows():
    def peak(count):
        rows = ({"Psp Reference": f"{number:016}"} for number in range(count))
        report = Report(io.BytesIO(written(*rows).encode()), "Shop", str)
        tracemalloc.start()
        try:
            assert sum(1 for _ in report.events()) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < peak(200) + 50_000
