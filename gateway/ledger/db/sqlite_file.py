"""Opens the SQLite file: checks whose it is, sets it up for durability, and migrates it."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gateway.ledger import formats
from gateway.ledger.db import migrations
from gateway.ledger.db.sql import LedgerError

# How long to wait for another process's transaction before answering "unavailable".
BUSY_TIMEOUT_SECONDS = 5.0

# Replaces the application id of a file whose contents now live in PostgreSQL.
_MOVED_ID = int.from_bytes(b"RfGm")
_RESTORE = "The file is damaged, or is not a ledger. Keep it, and restore a backup."
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another process is holding its lock.",
    sqlite3.SQLITE_CORRUPT: _RESTORE,
    sqlite3.SQLITE_NOTADB: _RESTORE,
    sqlite3.SQLITE_FULL: "Free some space on the disk. An upgrade needs some in TMPDIR too.",
    sqlite3.SQLITE_IOERR: "Check that the disk is sound and has free space.",
}
_USUAL_ADVICE = (
    "Check that server.data_dir is the right directory, and that this user can write to it."
)
_SHARED_FILESYSTEMS = ("nfs", "cifs", "smb", "9p", "virtiofs", "vboxsf", "ceph", "lustre", "fuse.")


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Raises `LedgerError`. A file that is refused is left exactly as it was."""
    check_format(path)
    with _naming_the_file(path):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        connection = sqlite3.connect(
            path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            _prepare(connection, path)
        except BaseException:
            connection.close()
            raise
    return connection


def create_empty(path: Path, version: int) -> sqlite3.Connection:
    """A new file with the tables of that format, to copy a ledger into."""
    path.touch(mode=0o600, exist_ok=False)
    steps = "\n;".join(migrations.MIGRATIONS[:version])
    connection = sqlite3.connect(path, isolation_level=None)
    try:
        connection.executescript(
            f"BEGIN; {steps}\n;"
            f"PRAGMA application_id = {migrations.APPLICATION_ID};"
            f"PRAGMA user_version = {version}; COMMIT"
        )
    except BaseException:
        connection.close()
        raise
    connection.row_factory = sqlite3.Row
    return connection


def check_format(path: Path) -> None:
    """Raise `LedgerError` if there is a file that this release cannot use. It is only read."""
    with _naming_the_file(path):
        if path.exists():
            with closing(sqlite3.connect(read_only_uri(path), uri=True)) as peek:
                _format_version(peek, path)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that sees the ledger as it is now, and cannot change it."""
    with _naming_the_file(path, "read"):
        if not path.exists():
            raise LedgerError(f"there is no ledger at {path}")
        uri = read_only_uri(path)
        with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
            connection.execute("BEGIN")
            migrations.require_ledger(str(path), _format_version(connection, path, or_moved=True))
            connection.row_factory = sqlite3.Row
            yield connection


@contextmanager
def moving(path: Path) -> Iterator[sqlite3.Connection]:
    """Shut everyone else out. If the block ends well, the file can never be served again."""
    if not path.exists():
        raise LedgerError(f"there is no ledger at {path}")
    with closing(open_for_writing(path)) as connection, _naming_the_file(path, "move"):
        connection.execute("PRAGMA busy_timeout = 1000")
        # Unlike the write lock, this is refused while any other connection is open, even idle.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if is_busy(error):
                raise LedgerError(f"{path} is in use. Stop the gateway first.") from error
            raise
        connection.execute(f"PRAGMA application_id = {_MOVED_ID}")
        yield connection
        connection.execute("COMMIT")


def has_moved(path: Path) -> bool:
    with _naming_the_file(path), closing(sqlite3.connect(read_only_uri(path), uri=True)) as peek:
        return bool(peek.execute("PRAGMA application_id").fetchone()[0] == _MOVED_ID)


def read_only_uri(path: Path) -> str:
    return f"{path.resolve().as_uri()}?mode=ro"


def is_busy(error: sqlite3.OperationalError) -> bool:
    """Another connection holds the lock. The low byte leaves out which kind of "busy" it is."""
    return error_code(error) & 0xFF == sqlite3.SQLITE_BUSY


def error_code(error: Exception) -> int:
    """0 for an error that did not come from SQLite itself."""
    return getattr(error, "sqlite_errorcode", 0)


def shared_filesystem(directory: Path, mounts: Path = Path("/proc/self/mounts")) -> str | None:
    """Name the directory's filesystem if it is one on which SQLite's WAL cannot be trusted."""
    try:
        table = [line.split()[1:3] for line in mounts.read_text(errors="replace").splitlines()]
    except OSError:
        return None
    # Later lines win: they are mounted over the earlier ones.
    kinds = {
        Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point)): kind
        for point, kind in table
    }
    resolved = directory.resolve()
    kind = next((kinds[path] for path in (resolved, *resolved.parents) if path in kinds), "")
    return kind if kind.startswith(_SHARED_FILESYSTEMS) else None


@contextmanager
def _naming_the_file(path: Path, verb: str = "open") -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        advice = _ADVICE.get(error_code(error) & 0xFF, _USUAL_ADVICE)
        raise LedgerError(f"{path}: cannot {verb} the ledger: {cause}. {advice}") from error


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    _enable_wal(connection)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops short of the disk.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # Erased text is overwritten, not unlinked.
    # For a migration's sorts and statement journals, which are as large as a table.
    connection.execute("PRAGMA temp_store = FILE")
    # A checkpoint stalls the commit that runs it, so make them rarer: one per 32 MB, not per 4.
    connection.execute("PRAGMA wal_autocheckpoint = 8000")
    connection.execute("PRAGMA cache_size = -4000")  # KiB
    connection.create_function("chain_hash", 2, formats.chain_hash, deterministic=True)

    # Under the write lock, so that of two processes starting together only one migrates.
    connection.row_factory = sqlite3.Row
    connection.execute("BEGIN IMMEDIATE")
    version = _format_version(connection, path)
    if version < len(migrations.MIGRATIONS):
        _upgrade(connection, version)
    else:
        connection.execute("COMMIT")
    connection.execute("PRAGMA temp_store = MEMORY")  # A refund's are small.


@migrations.showing_progress()
def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    for number, step in enumerate(migrations.MIGRATIONS[version:], start=version + 1):
        for statement in migrations.statements(step):
            connection.execute(statement)
        if fill := migrations.FILLS.get(number):
            fill(lambda sql, params: connection.execute(sql, params).fetchall())
        connection.execute(f"PRAGMA application_id = {migrations.APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {number}")
    connection.execute("COMMIT")


def _enable_wal(connection: sqlite3.Connection) -> None:
    # Changing the journal mode ignores the busy timeout, so the wait is done here.
    deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _format_version(connection: sqlite3.Connection, path: Path, *, or_moved: bool = False) -> int:
    version, application, tables = connection.execute(
        "SELECT user_version, application_id, (SELECT COUNT(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application == _MOVED_ID and not or_moved:
        raise LedgerError(
            f"{path}: this ledger was migrated to PostgreSQL, and is out of date. "
            "Set server.database_url."
        )
    if tables and application not in (migrations.APPLICATION_ID, _MOVED_ID):
        raise LedgerError(f"{path}: this database is not a Refund Gateway ledger")
    migrations.refuse_newer(str(path), version)
    return int(version)
