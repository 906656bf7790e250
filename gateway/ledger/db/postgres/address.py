"""Reads `server.database_url`, and keeps its password out of every message."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from gateway.ledger.db.sql import LedgerError

# The URL may set any of these otherwise.
_DEFAULTS = {
    "application_name": "refund-gateway",
    "connect_timeout": "5",
    # Of several hosts, take the primary. A standby's answers may be stale.
    "target_session_attrs": "read-write",
}


class Address:
    def __init__(self, url: str) -> None:
        """Raises `LedgerError`."""
        try:
            given = conninfo_to_dict(url) if url.startswith(("postgresql:", "postgres:")) else {}
        except (psycopg.Error, ValueError):
            given = {}  # The parser's own message quotes the URL.
        # An unescaped @ or / in a password pushes the rest of it into these, which errors quote.
        if not given or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            raise LedgerError(
                "server.database_url is not a PostgreSQL URL. Write it as "
                "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any of "
                "@ / % and spaces in the password."
            )
        self._options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)

    def without_password(self, message: str) -> str:
        password = self._options.get("password")
        return " ".join((message.replace(password, "***") if password else message).split())
