"""Adyen's payment accounting report, as events. It has a row for each booking of each payment."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from functools import lru_cache
from typing import BinaryIO

from gateway.domain.money import is_currency
from gateway.domain.time import Period
from gateway.processors.adyen import report_cells as cells
from gateway.processors.adyen.amounts import exponent
from gateway.processors.adyen.events import OF_A_REFUND, Event, Step, hashed_payer
from gateway.processors.adyen.report_table import AS_PAID, Column, Row, Table, how_to_add, squeezed
from gateway.processors.event_store import BadReport, ReportSummary
from gateway.processors.references import tag_in
from gateway.support.text import listed

_MOST_NAMED = 20
# So many references end in 0 by chance once in ten thousand files.
_TOO_MANY_ZEROS = 4


@dataclass(frozen=True, slots=True)
class _Meaning:
    step: Step
    # The register that holds its amount, in the payment's currency.
    register: Column | None = None
    needs_amount: bool = False


_MEANINGS = {
    "authorised": _Meaning(Step.AUTHORISED, Column.AUTHORISED),
    "refused": _Meaning(Step.REFUSED),
    "sentforsettle": _Meaning(Step.CAPTURED, Column.CAPTURED, needs_amount=True),
    "capturefailed": _Meaning(Step.CAPTURE_FAILED, Column.CAPTURED, needs_amount=True),
    **dict.fromkeys(("cancelled", "expired"), _Meaning(Step.CANCELLED)),
    # One refund has both, under one reference, often in different files.
    **dict.fromkeys(
        ("sentforrefund", "refunded"), _Meaning(Step.REFUNDED, Column.CAPTURED, needs_amount=True)
    ),
    **dict.fromkeys(
        ("refundedbulk", "refundedexternally", "refundedexternallywithinfo"),
        _Meaning(Step.REFUNDED, Column.CAPTURED),
    ),
    # Its amount is only part of the refund's.
    **dict.fromkeys(("refundedinstallment", "refundedininstallments"), _Meaning(Step.REFUNDED)),
    **dict.fromkeys(
        ("refundfailed", "refundedreversed"), _Meaning(Step.REFUND_FAILED, Column.CAPTURED)
    ),
    # A chargeback that has been reversed can still be lost.
    **dict.fromkeys(
        (
            *("chargeback", "chargebackexternally", "chargebackexternallywithinfo"),
            *("chargebackreversed", "chargebackreversedexternallywithinfo"),
        ),
        _Meaning(Step.CHARGEBACK),
    ),
    "secondchargeback": _Meaning(Step.DISPUTE_LOST),
}


@lru_cache(maxsize=256)
def _meaning_of(record_type: str) -> _Meaning | None:
    return _MEANINGS.get(squeezed(record_type))


class Report:
    """One pass over one file, which it closes. Raises `BadReport`.

    Some faults show only at the end, so nothing is to be kept before a whole pass has succeeded.
    With no `merchant_account`, it reads the rows of all.
    """

    def __init__(
        self,
        file: BinaryIO,
        merchant_account: str | None,
        payer_key: Callable[[str], str],
        zone: tzinfo | None = None,
    ) -> None:
        self._table = Table(file)
        self._account, self._payer_key, self._zone = merchant_account, payer_key, zone
        self._used, self._of_others = 0, 0
        self._skipped = Counter[str]()
        self._other_accounts: set[str] = set()
        self._period: Period | None = None
        self._was_resaved = self._table.separator != ","
        # Of the references that are all digits: a few, and the columns where any ends in 1 to 9.
        self._zeroed = defaultdict[Column, set[str]](set)
        self._intact: set[Column] = set()
        # The first amount that could have had decimals and has none, and whether any has them.
        self._bare: tuple[Row, Column] | None = None
        self._has_decimals = False
        self._has_payments = False
        # In a file that does not give the payment's.
        self._only_currency: str | None = None

    def events(self) -> Iterator[Event]:
        for row in self._table:
            if not (account := row[Column.ACCOUNT]) or self._account not in (None, account):
                self._note_other(row)
                continue
            at, record_type = self._booked_at(row), row[Column.TYPE]
            if meaning := _meaning_of(record_type):
                self._used += 1
                yield self._event(row, meaning, at)
            elif not record_type:
                raise row.fault(Column.TYPE, "does not say what was booked")
            else:
                is_named = record_type in self._skipped or len(self._skipped) < _MOST_NAMED
                self._skipped[record_type[:40] if is_named else "others"] += 1
        self._check_whole()

    def summary(self) -> ReportSummary:
        """Once `events` has ended."""
        return ReportSummary(
            used=self._used,
            skipped=dict(self._skipped.most_common()),
            of_other_accounts=self._of_others,
            period=self._period,
            warnings=tuple(self._warnings()),
        )

    def _note_other(self, row: Row) -> None:
        account = row[Column.ACCOUNT]
        if not account and _meaning_of(row[Column.TYPE]):
            raise row.fault(Column.ACCOUNT, "does not say whose booking it is")
        self._of_others += 1
        if account and len(self._other_accounts) < _MOST_NAMED:
            self._other_accounts.add(account[:80])

    def _booked_at(self, row: Row) -> datetime:
        local = row.read(Column.TIME, cells.local_time)
        self._was_resaved |= not cells.ADYENS_TIME.fullmatch(row[Column.TIME])
        if self._zone is None and Column.ZONE not in row.places:
            raise BadReport("It has no TimeZone column. Add --timezone, such as Europe/London.")
        booked = row.read(Column.ZONE, lambda name: cells.in_zone(name, local, self._zone))
        at, so_far = booked.astimezone(UTC), self._period
        day = datetime.combine(local.date(), time(), booked.tzinfo).astimezone(UTC)
        self._period = (
            Period(min(so_far.start, day), max(so_far.end, at)) if so_far else Period(day, at)
        )
        return at

    def _event(self, row: Row, meaning: _Meaning, at: datetime) -> Event:
        step, begins = meaning.step, meaning.step in (Step.AUTHORISED, Step.REFUSED)
        if step in OF_A_REFUND and (missing := self._table.lacks(Column.MODIFICATION, Column.TAG)):
            raise BadReport(
                f"Line {row.line} is a refund, and without {listed(missing, 'and')} there is no "
                f"telling whether the gateway made it. {how_to_add(missing)}."
            )
        self._has_payments |= begins
        currency = self._currency(row)
        payment = self._reference(row, Column.PAYMENT)
        has_its_own = step in OF_A_REFUND or (not begins and row[Column.MODIFICATION])
        return Event(
            step=step,
            payment=payment,
            reference=self._reference(row, Column.MODIFICATION) if has_its_own else payment,
            value=self._value(row, meaning, currency),
            currency=currency,
            at=at,
            is_from_report=True,
            is_verified=True,
            tag=tag_in(" ".join(row[Column.TAG].split())) if step in OF_A_REFUND else None,
            order_reference=row.read(Column.ORDER, cells.unrounded) if begins else None,
            method=row[Column.METHOD] if begins else None,
            # On a refund too, since its payment may be older than any report.
            **(self._payer(row) if begins or step in OF_A_REFUND else {}),
        )

    def _payer(self, row: Row) -> dict[str, str]:
        customer = row.read(Column.CUSTOMER, cells.unrounded)
        return hashed_payer(self._payer_key, customer=customer, email=row[Column.EMAIL])

    def _currency(self, row: Row) -> str:
        column = Column.CURRENCY if Column.CURRENCY in row.places else Column.MAIN_CURRENCY
        if not is_currency(currency := row[column].upper()):
            raise row.fault(column, "is not a currency code, such as EUR")
        if column is Column.MAIN_CURRENCY:
            self._only_currency = self._only_currency or currency
            if currency != self._only_currency:
                raise self._converted(row, self._only_currency)
        return currency

    def _converted(self, row: Row, currency: str) -> BadReport:
        return row.fault(
            Column.MAIN_CURRENCY,
            f"is not {currency}, so Main Amount may not be what the shopper paid or got back. "
            + how_to_add(self._table.lacks(*AS_PAID)),
        )

    def _value(self, row: Row, meaning: _Meaning, currency: str) -> int | None:
        if (column := meaning.register) is None:
            return None
        if not row[column] and Column.MAIN_AMOUNT in row.places:
            if row[Column.MAIN_CURRENCY].upper() == currency:
                column = Column.MAIN_AMOUNT
            elif column not in row.places:
                raise self._converted(row, currency)
        if not (row[column] or meaning.needs_amount):
            return None
        has_commas = self._table.separator == ","
        value = row.read(
            column, lambda text: cells.amount(text, currency, has_adyens_commas=has_commas)
        )
        if not value and meaning.needs_amount and meaning.step is not Step.CAPTURED:
            raise row.fault(column, f"cannot be the amount of {row[Column.TYPE]}")
        whole_unit = 10 ** exponent(currency)
        if value % whole_unit or cells.ZERO_DECIMALS.search(row[column]):
            self._has_decimals = True
        elif value and whole_unit > 1:
            self._bare = self._bare or (row, column)
        return value

    def _reference(self, row: Row, column: Column) -> str:
        reference = row.read(column, cells.psp_reference)
        if reference.isdigit():
            if not reference.endswith("0"):
                self._intact.add(column)
            elif len(self._zeroed[column]) < _TOO_MANY_ZEROS:
                self._zeroed[column].add(reference)
        return reference

    def _check_whole(self) -> None:
        if self._period is None and self._other_accounts:
            raise BadReport(
                f"It has no row of the merchant account {self._account}, only of "
                f"{listed(sorted(self._other_accounts), 'and')}."
            )
        # A spreadsheet that expects decimal commas can take 12.50 for 1250.
        if self._was_resaved and self._bare and not self._has_decimals:
            row, column = self._bare
            lost = "may have lost its decimal point, since no amount in the file has one"
            raise row.fault(column, f"{lost}. {cells.USE_THE_ORIGINAL}")
        for column in self._only_zeroed():
            if self._was_resaved or len(self._zeroed[column]) == _TOO_MANY_ZEROS:
                raise BadReport(f"{self._about_zeros(column)} {cells.USE_THE_ORIGINAL}.")

    def _only_zeroed(self) -> list[Column]:
        return [column for column in self._zeroed if column not in self._intact]

    def _about_zeros(self, column: Column) -> str:
        return (
            f"Each {column} that is all digits ends in 0, as {min(self._zeroed[column])} does. "
            "A spreadsheet does that, since it keeps only 15 digits."
        )

    def _warnings(self) -> Iterator[str]:
        yield from map(self._about_zeros, self._only_zeroed())
        if self._only_currency:
            yield (
                f"It lacks Payment Currency, so every shopper is taken to have paid in "
                f"{self._only_currency}."
            )
        if self._skipped and not self._has_payments:
            yield (
                "It has no Authorised row, and only those make a payment known. If it was filtered "
                "by status, generate it again with every status."
            )
        if missing := self._table.lacks(Column.CUSTOMER, Column.EMAIL):
            lost = "cannot be told apart, so earlier refunds count towards no customer rule"
            if missing == [Column.CUSTOMER]:
                lost = "are not known by the shop's id, which searches and scoped keys go by"
            elif missing == [Column.EMAIL]:
                lost = "are not known by address, which is what links them across processors"
            yield (
                f"It lacks {listed(missing, 'and')}. Customers whom no webhook has named {lost}. "
                f"{how_to_add(missing)}."
            )
