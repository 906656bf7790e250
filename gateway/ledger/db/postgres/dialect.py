"""Makes the ledger's SQL and text mean in PostgreSQL what they mean in SQLite."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

_STRING_OR_COMMENT = r"'[^']*'|\"[^\"]*\"|--[^\n]*|/\*(?s:.*?)\*/"
# SQLite's integers all have 64 bits, and its text sorts by bytes, which ids rely on.
_COLUMN_TYPES = {"INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION", "TEXT": 'TEXT COLLATE "C"'}
# In an outline, each outermost pair of brackets and what it holds is one `#`.
_CERTAIN_INSERT = re.compile(
    r"INSERT INTO \w+ (# )?VALUES (?P<rows>#( , #)*)( ON CONFLICT # DO UPDATE SET (?!.*WHERE).*)?"
)
# Division by zero.
NO_ROW = "22012"


@dataclass(frozen=True, slots=True)
class Shape:
    """What can be told of a statement without running it."""

    # Anything else is a command, such as BEGIN, which has no plan to keep.
    has_plan: bool
    is_select: bool
    # The rows that it changes if it succeeds, where that does not depend on the data.
    certain_count: int | None


@lru_cache(maxsize=1024)
def shape(sql: str) -> Shape:
    outline, brackets = re.sub(_STRING_OR_COMMENT, " ", sql).upper(), 1
    while brackets:
        outline, brackets = re.subn(r"\([^()]*\)", " # ", outline)
    outline = " ".join(outline.split())
    insert = _CERTAIN_INSERT.fullmatch(outline)
    return Shape(
        has_plan=outline.startswith(("SELECT", "INSERT", "UPDATE", "DELETE", "WITH")),
        is_select=outline.startswith("SELECT"),
        certain_count=insert["rows"].count("#") if insert else None,
    )


def failing_on_no_row(sql: str) -> str:
    """So that nothing after it is run, and it need not be waited for. It fails with `NO_ROW`."""
    return f"WITH changed AS ({sql} RETURNING 1) SELECT 1 / COUNT(*) FROM changed"


def number_marks(sql: str, nulls: Sequence[bool]) -> str:
    """Turn `?` into `$1`, `$2`..., or into NULL, as a null parameter has no type to declare."""
    marks, number = [], 0
    for is_null in nulls:
        number += not is_null
        marks.append("NULL" if is_null else f"${number}")
    pieces = re.split(f"({_STRING_OR_COMMENT}|\\?)", sql)
    if (wanted := pieces.count("?")) != len(marks):
        raise ValueError(f"the statement takes {wanted} parameters, and was given {len(marks)}")
    remaining = iter(marks)
    return "".join(next(remaining) if piece == "?" else piece for piece in pieces)


def schema_statement(sql: str) -> str:
    pattern = rf"{_STRING_OR_COMMENT}|\b(?:{'|'.join(_COLUMN_TYPES)})\b"
    return re.sub(pattern, lambda found: _COLUMN_TYPES.get(found[0], found[0]), sql)


def escape(text: str) -> str:
    """PostgreSQL cannot store NUL. This keeps different texts different, and in the same order."""
    return text.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01")


def unescape(text: str) -> str:
    return text.replace("\x01\x01", "\x00").replace("\x01\x02", "\x01")
