"""The schema, as the steps that build it. A released step is never edited: add the next one.

Format 1 is the files in `schema/`: `refunds.sql`, then the rest by name. A table may refer only to
those made before it. Each later step is a file in `upgrades/`. Times are milliseconds since the
epoch. Amounts are ISO 4217 minor units.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from gateway.ledger.db.sql import LedgerError
from gateway.ledger.db.upgrades import format_2, format_2_search
from gateway.support import progress

APPLICATION_ID = int.from_bytes(b"RfGw")


def _initial() -> str:
    directory = files("gateway.ledger") / "schema"
    names = [file.name for file in directory.iterdir() if file.name.endswith(".sql")]
    names.sort(key=lambda name: (name != "refunds.sql", name))
    return "\n".join((directory / name).read_text(encoding="utf-8") for name in names)


def _upgrade(version: int) -> str:
    file = files("gateway.ledger.db.upgrades") / f"format_{version}.sql"
    return file.read_text(encoding="utf-8")


def _fill_format_2(run: format_2.Run) -> None:
    format_2.fill(run)
    format_2_search.fill(run)


# Step N takes a ledger from format version N - 1 to N.
MIGRATIONS: tuple[str, ...] = (_initial(), _upgrade(2))
# By version: what is run after that step's SQL, in the same transaction.
FILLS = {2: _fill_format_2}


@contextmanager
def showing_progress() -> Iterator[None]:
    with progress.shown("Upgrading the ledger: tables and indexes", event="ledger_upgrading"):
        yield


def statements(step: str) -> Iterator[str]:
    """Split a step at its semicolons, but not at those in comments or strings."""
    statement = ""
    for piece in step.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    if statement:
        yield statement


def refuse_newer(name: str, version: int) -> None:
    if version > len(MIGRATIONS):
        raise LedgerError(
            f"{name}: written by a newer release (format {version}; this release reads up to "
            f"{len(MIGRATIONS)}). It has not been changed. Upgrade refund-gateway."
        )


def require_ledger(name: str, version: int) -> None:
    """For readers, which never migrate, and so must read every released format."""
    if version == 0:
        raise LedgerError(f"{name}: there is no ledger here yet")
