"""A report as a table: its columns by name, and its rows one at a time."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import BinaryIO, TypeVar

from gateway.processors.event_store import BadReport
from gateway.support.text import listed

T = TypeVar("T")

# A spreadsheet may put a title, or a `sep=` line, above the header.
_HEADER_WITHIN = 20
_WHICH_REPORT = "Only Adyen's payment accounting report can be read, as CSV"


class Column(StrEnum):
    ACCOUNT = "Merchant Account"
    PAYMENT = "Psp Reference"
    TIME = "Booking Date"
    TYPE = "Record Type"
    CURRENCY = "Payment Currency"
    AUTHORISED = "Authorised (PC)"
    CAPTURED = "Captured (PC)"
    MAIN_CURRENCY = "Main Currency"
    MAIN_AMOUNT = "Main Amount"
    ZONE = "TimeZone"
    ORDER = "Merchant Reference"
    METHOD = "Payment Method"
    MODIFICATION = "Modification Psp Reference"
    TAG = "Modification Merchant Reference"
    CUSTOMER = "Shopper Reference"
    EMAIL = "Shopper Email"


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def how_to_add(columns: Iterable[Column]) -> str:
    return (
        f"In the Customer Area, under Reports, add {listed(list(columns), 'and')} to the payment "
        "accounting report's columns, and generate it again"
    )


_REQUIRED = (Column.ACCOUNT, Column.PAYMENT, Column.TIME, Column.TYPE)
AS_PAID = (Column.CURRENCY, Column.AUTHORISED, Column.CAPTURED)
# These stand in for those, but may have been converted.
_AS_BOOKED = (Column.MAIN_CURRENCY, Column.MAIN_AMOUNT)
_BY_NAME = {squeezed(column): column for column in Column}


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]
    places: dict[Column, int]
    # The file ends in this cell with no line break, so part of it may be missing.
    unfinished: Column | None

    def __getitem__(self, column: Column) -> str:
        if column is self.unfinished:
            raise BadReport(
                f"Line {self.line} ends in {column} with no line break, so the file may have been "
                "cut short. If it is whole, add a line break at its end."
            )
        place = self.places.get(column)
        return "" if place is None else self.cells[place].strip()

    def read(self, column: Column, parse: Callable[[str], T]) -> T:
        try:
            return parse(self[column])
        except ValueError as problem:
            raise self.fault(column, str(problem)) from None

    def fault(self, column: Column, problem: str) -> BadReport:
        cell = repr(self[column][:40]) if self[column] else "an empty cell"
        return BadReport(f"Line {self.line}, {column}: {cell} {problem}.")


class Table:
    """Raises `BadReport`, when it is made and as it is read."""

    def __init__(self, file: BinaryIO) -> None:
        self._line, self._has_line_break = 0, True
        self._lines = self._read_lines(file)
        self.separator, names = self._find_header()
        self._width = len(names)
        self.columns = {column: place for place, column in enumerate(names) if column}
        if missing := self.lacks(*_REQUIRED, *(AS_PAID if self.lacks(*_AS_BOOKED) else ())):
            raise BadReport(
                f"It lacks {listed(missing, 'and')}, so it may be another report. {_WHICH_REPORT}. "
                f"If it is that one: {how_to_add(missing)}."
            )
        if twice := [column for column in self.columns if names.count(column) > 1]:
            raise BadReport(f"It has more than one column named {twice[0]}.")
        # A reference that has been cut is too short to pass as one.
        is_safe = names[-1] in (Column.PAYMENT, Column.MODIFICATION)
        self._last = None if is_safe else names[-1]

    def lacks(self, *columns: Column) -> list[Column]:
        return [column for column in columns if column not in self.columns]

    def __iter__(self) -> Iterator[Row]:
        rows = csv.reader(self._lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        ended = self._line
        try:
            for cells in rows:
                line, ended = ended + 1, self._line
                if "".join(cells).strip():
                    self._check_shape(line, cells)
                    unfinished = None if self._has_line_break else self._last
                    yield Row(line, cells, self.columns, unfinished)
        except csv.Error as error:
            raise BadReport(
                f"Line {ended + 1} is not CSV ({error}). The file may have been cut short."
            ) from None

    def _check_shape(self, line: int, cells: list[str]) -> None:
        if Column.TYPE in cells and Column.PAYMENT in cells:
            raise BadReport(f"Line {line} is a second header. Give each report as its own file.")
        if len(cells) != self._width:
            why = "The file may have been cut short"
            if len(cells) > self._width:
                why = f"A cell may hold {self.separator!r} without quotes"
            raise BadReport(
                f"The header has {self._width} cells, and line {line} has {len(cells)}. {why}."
            )

    def _read_lines(self, file: BinaryIO) -> Iterator[str]:
        try:
            with io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
                for line in text:
                    self._line += 1
                    self._has_line_break = line.endswith(("\n", "\r"))
                    yield line
        except UnicodeDecodeError:
            raise BadReport(
                "It is not UTF-8 text. Unpack a .zip, and in place of an .xlsx download the report "
                'as CSV. From a spreadsheet, save as "CSV UTF-8", not as UTF-16 or plain "CSV".'
            ) from None

    def _find_header(self) -> tuple[str, list[Column | None]]:
        for line in islice(self._lines, _HEADER_WITHIN):
            for separator in ",;\t|":
                cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
                names = [_BY_NAME.get(squeezed(cell)) for cell in cells]
                if len(set(names) - {None}) > 1:
                    return separator, names
        found = "has no header with columns such as Psp Reference" if self._line else "is empty"
        raise BadReport(f"It {found}. {_WHICH_REPORT} in UTF-8.")
