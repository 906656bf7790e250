"""Answers that were read earlier in a transaction, for as long as they are sure to be right.

A distant database is asked for a whole group's reads at once, under the write lock. So only the
group's own statements can outdate an answer. Any statement on a table that a query names does so,
unless it has declared its `Change` and the query can `follow` that.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from gateway.ledger.db.sql import Change, Query, Row

_Key = tuple[str, tuple[str | int | None, ...]]
# No table has a trigger or a cascade, so a statement writes only the one that it names.
_WRITTEN = re.compile(r"\s*(?:INSERT INTO|UPDATE|DELETE FROM)\s+(\w+)")
# It is in every query.
_ANY_TABLE = ""


class ReadAhead:
    def __init__(self) -> None:
        # Each with the number of statements that it allows for.
        self._answers: dict[_Key, tuple[Sequence[Row], int]] = {}
        # By table, each after its statement's number.
        self._changes: dict[str, list[tuple[int, Change | None]]] = defaultdict(list)
        self._statements = 0

    def __contains__(self, query: Query[Any]) -> bool:
        """It was kept, though it may be out of date."""
        return key_of(query) in self._answers

    def keep(self, query: Query[Any], rows: Sequence[Row]) -> None:
        self._answers[key_of(query)] = rows, self._statements

    def note(self, sql: str, change: Change | None) -> None:
        """Call it for every statement that may write."""
        self._statements += 1
        table = _table_written_by(sql)
        self._changes[table].append((self._statements, change if table else None))

    def rows_for(self, query: Query[Any]) -> Sequence[Row] | None:
        """`None` if the database must be asked."""
        if (answer := self._answers.get(key_of(query))) is None:
            return None
        rows, allowed_for = answer
        for table, changes in self._changes.items():
            for number, change in reversed(changes) if table in query.sql else ():
                if number <= allowed_for:
                    break
                after = query.follow(rows, change) if change and query.follow else None
                if after is None:
                    return None
                rows = after
        self.keep(query, rows)
        return rows


def key_of(query: Query[Any]) -> _Key:
    return query.sql, tuple(query.params)


@lru_cache(maxsize=1024)
def _table_written_by(sql: str) -> str:
    found = _WRITTEN.match(sql)
    return found[1] if found else _ANY_TABLE
