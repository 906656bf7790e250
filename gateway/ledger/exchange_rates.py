"""The ECB's reference rates, kept so that a restart does not depend on reaching it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from gateway.ledger.db.sql import Query, Row, Transaction


@dataclass(frozen=True, slots=True)
class DailyRates:
    day: date
    per_euro: Mapping[str, Decimal]


def save(tx: Transaction, rates: DailyRates) -> None:
    for currency, per_euro in rates.per_euro.items():
        tx.execute(
            "INSERT INTO exchange_rates (day, currency, per_euro) VALUES (?, ?, ?)"
            " ON CONFLICT (day, currency) DO UPDATE SET per_euro = excluded.per_euro",
            [rates.day.isoformat(), currency, str(per_euro)],
        )


def forget_after(tx: Transaction, day: date) -> None:
    tx.execute("DELETE FROM exchange_rates WHERE day > ?", [day.isoformat()])


def newest() -> Query[DailyRates | None]:
    return Query(
        "SELECT * FROM exchange_rates WHERE day = (SELECT MAX(day) FROM exchange_rates)",
        (),
        _daily_rates,
    )


def _daily_rates(rows: Sequence[Row]) -> DailyRates | None:
    if not rows:
        return None
    per_euro = {row["currency"]: Decimal(row["per_euro"]) for row in rows}
    return DailyRates(date.fromisoformat(rows[0]["day"]), per_euro)
