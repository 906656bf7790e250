"""Checks whose database it is, and creates or migrates the ledger in its current schema."""

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.ledger.db import migrations
from gateway.ledger.db.postgres import dialect
from gateway.ledger.db.postgres.session import Failure, Session, bind
from gateway.ledger.db.sql import LedgerError

NAME = "server.database_url"

# The write lock is an advisory lock on these two numbers, so each schema's ledger has its own.
LOCK_CLASS = migrations.APPLICATION_ID
LOCK_OBJECT = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
# At a stricter level the snapshot would be taken before the wait for the lock, and would miss
# what the last holder wrote.
BEGIN = bind("BEGIN ISOLATION LEVEL READ COMMITTED")
TAKE_WRITE_LOCK = bind(f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, {LOCK_OBJECT}::integer)")
BEGIN_WRITING = (BEGIN, TAKE_WRITE_LOCK)

_OWN_OBJECTS = """
CREATE TABLE ledger_format (version INTEGER NOT NULL);
INSERT INTO ledger_format VALUES (0);

-- Each writer's latest commit, by which it finds out what became of one that got no answer.
CREATE TABLE commit_receipts (
    writer       TEXT PRIMARY KEY,
    number       BIGINT NOT NULL,
    committed_at TIMESTAMPTZ NOT NULL
);

CREATE FUNCTION chain_hash(previous text, digest text) RETURNS text LANGUAGE sql STABLE
AS 'SELECT encode(sha256(convert_to(previous || digest, ''UTF8'')), ''hex'')'
"""


@contextmanager
def naming_the_database() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise LedgerError(f"{NAME}: cannot use PostgreSQL: {failure}") from None


def format_version(session: Session) -> int:
    """0 if the schema is empty. Raises `LedgerError` if this release cannot use it."""
    if not has_ledger(session):
        return 0
    version: int = session.query("SELECT MAX(version) AS version FROM ledger_format")[0]["version"]
    migrations.refuse_newer(NAME, version)
    return version


def has_ledger(session: Session) -> bool:
    """False if the schema is empty. Raises `LedgerError` if it is no place for a ledger."""
    [found] = session.query(
        f"""
        SELECT current_schema() AS name, current_setting('server_encoding') AS encoding,
               COUNT(*) AS tables, COUNT(*) FILTER (WHERE relname = 'ledger_format') AS ours
        FROM pg_class WHERE relnamespace = {LOCK_OBJECT} AND relkind IN ('r', 'p')
        """
    )
    if found["name"] is None:
        raise LedgerError(f"{NAME}: no schema on this user's search_path exists and may be used")
    if found["encoding"] != "UTF8":
        raise LedgerError(f"{NAME}: the database's encoding is {found['encoding']}, not UTF8")
    if not found["tables"]:
        return False
    if not found["ours"]:
        raise LedgerError(
            f"{NAME}: the schema `{found['name']}` has tables, and is not a Refund Gateway ledger. "
            "Give the gateway a database or a schema of its own."
        )
    return True


@migrations.showing_progress()
def upgrade(session: Session, version: int) -> None:
    """Call it holding the write lock, so that of two replicas starting together one migrates."""
    steps = list(enumerate((_OWN_OBJECTS, *migrations.MIGRATIONS)))
    for number, step in steps[version + 1 :] if version else steps:
        session.run([bind(dialect.schema_statement(sql)) for sql in migrations.statements(step)])
        if fill := migrations.FILLS.get(number):
            fill(session.query)
    if version:  # It was made anew. With no statistics, each page of a report would sort all of it.
        session.query("ANALYZE movements")
    session.query("UPDATE ledger_format SET version = ?", [len(migrations.MIGRATIONS)])
