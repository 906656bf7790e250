"""Puts another file in the place of the SQLite ledger, all or nothing, and keeps the old one.

A ledger is several files, so no single rename replaces it, and the old `-wal` beside the new file
would damage it. The swap is therefore committed by one rename, of the new file into the directory
that will keep the old ones. Whoever comes next finishes a swap that was killed after that.

Every user of the ledger shares a lock on its directory, and a swap takes that lock alone. Unlike
SQLite's own locks, it still works when the file is damaged or has been deleted.
"""

import glob
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from gateway.ledger.db.sql import LedgerError

if sys.platform != "win32":
    import fcntl

# SQLite takes a file with one of these after a database's name for a part of that database.
COMPANIONS = ("-wal", "-shm", "-journal")

_INCOMING = ".incoming"
_WAIT_SECONDS = 1.0
# The length and start of the bytes that SQLite locks for as long as it has a WAL database open.
_SQLITE_SHARED_LOCK = (510, 0x4000_0002)


@contextmanager
def using(path: Path) -> Iterator[None]:
    """Keep a swap from starting. Raises `LedgerError` while one is under way."""
    path = _real(path)
    with _directory_of(path) as directory:
        deadline = time.monotonic() + _WAIT_SECONDS
        while directory is not None and not _share(directory, path):
            if time.monotonic() > deadline:
                raise LedgerError(f"{path} is being restored. Try again once that has finished.")
            time.sleep(0.05)
        yield


@contextmanager
def swapping(path: Path) -> Iterator[Path]:
    """Shut everyone else out, and give a path on the same disk at which to draft the new file."""
    path = _real(path)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _directory_of(path) as directory:
        if directory is None:
            raise LedgerError(f"{path.parent}: cannot open the directory to lock it")
        try:
            fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(path) from None
        _finish(path)
        _require_closed(path)
        drafts = path.with_name(".restore")
        shutil.rmtree(drafts, ignore_errors=True)  # Left by one that was killed.
        drafts.mkdir(mode=0o700)
        try:
            yield drafts / path.name
        finally:
            shutil.rmtree(drafts, ignore_errors=True)


def swap(path: Path, draft: Path, stamp: str) -> Path | None:
    """Call it while `swapping`. Return the directory that keeps the old files, if any."""
    path = _real(path)
    _require_closed(path)
    if os.geteuid() == 0:  # The gateway's own user must still be able to open it.
        owner = (path if path.exists() else path.parent).stat()
        os.chown(draft, owner.st_uid, owner.st_gid)
    flush(draft)
    names = (f"replaced-{stamp}-{number}".removesuffix("-1") for number in count(1))
    kept = next(one for one in map(path.with_name, names) if not os.path.lexists(one))
    kept.mkdir(mode=0o700)
    shutil.chown(kept, draft.stat().st_uid)
    draft.rename(kept / (path.name + _INCOMING))
    _finish(path)
    return kept if kept.exists() else None


def database_of(path: Path) -> Path | None:
    """The database that SQLite would take this file for a part of."""
    path = _real(path)
    for suffix in COMPANIONS:
        database = path.parent / path.name[: -len(suffix)]
        if path.name.lower().endswith(suffix) and os.path.isfile(database):  # noqa: PTH113
            return database
    return None


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _share(directory: int, path: Path) -> bool:
    try:
        fcntl.flock(directory, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if _unfinished(path):
            fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _finish(path)
            fcntl.flock(directory, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        fcntl.flock(directory, fcntl.LOCK_UN)
        return False
    except OSError:
        pass  # This disk has no such locks, so no swap can start on it either.
    return True


def _unfinished(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"replaced-*/{glob.escape(path.name)}{_INCOMING}"))


def _finish(path: Path) -> None:
    """It can be killed at any step, and run again."""
    for incoming in _unfinished(path):
        kept = incoming.parent
        try:
            flush(kept)
            for name in (path.name + suffix for suffix in (*COMPANIONS, "")):
                with suppress(FileNotFoundError):
                    path.with_name(name).rename(kept / name)
            flush(kept)
            flush(path.parent)
            incoming.rename(path)
            flush(path.parent)
            if not any(kept.iterdir()):
                kept.rmdir()
        except OSError as error:
            raise LedgerError(
                f"{path}: a restore could not be finished: {error.strerror}. Nothing is lost. Put "
                f"that right, and the next command will finish it from {incoming}."
            ) from error


def _require_closed(path: Path) -> None:
    """An older release, or another program, holds only SQLite's lock."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *_SQLITE_SHARED_LOCK)
        except (BlockingIOError, PermissionError):
            raise _in_use(path) from None


def _in_use(path: Path) -> LedgerError:
    return LedgerError(f"{path} is in use. Stop the gateway first.")


@contextmanager
def _directory_of(path: Path) -> Iterator[int | None]:
    """`None` if it cannot be opened, which on Windows is always."""
    try:
        descriptor = os.open(path.parent, os.O_RDONLY)
    except OSError:
        descriptor = None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _real(path: Path) -> Path:
    """SQLite follows links, and keeps a database's companions beside the file itself."""
    return Path(os.path.realpath(path))
