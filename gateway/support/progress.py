"""Says how far a long job has got: on standard error for a command, and in the log for `serve`.

A job only notes where it is, which costs next to nothing. A thread does the telling, so that a job
that ends at once says nothing, and one that is inside a single long statement is still heard from.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import NamedTuple, TypeVar

from gateway.support import logs
from gateway.support.text import printable

T = TypeVar("T")

_SECONDS_BEFORE_BAR = 1.0
_SECONDS_PER_FRAME = 0.25
_SECONDS_PER_LINE = 10.0
_ITEMS_PER_NOTE = 100


class _Place(NamedTuple):
    step: str
    # Of that step. `None` if it cannot be told.
    percent: int | None


class _Job:
    def __init__(self, first_step: str) -> None:
        self.place = _Place(first_step, None)
        self.ended = threading.Event()
        self._began = time.monotonic()

    @property
    def elapsed(self) -> timedelta:
        return timedelta(seconds=int(time.monotonic() - self._began))


_job: ContextVar[_Job | None] = ContextVar("job", default=None)
_is_logged = ContextVar("is_logged", default=False)


@contextmanager
def shown(first_step: str, *, event: str = "working") -> Iterator[None]:
    """Tell of what is noted inside the block, which must print nothing. `event` is for the log."""
    job = _Job(first_step)
    teller = threading.Thread(
        target=_tell, args=(job, event if _is_logged.get() else None), name="progress", daemon=True
    )
    token = _job.set(job)
    teller.start()
    try:
        yield
    finally:
        job.ended.set()
        teller.join()
        _job.reset(token)


@contextmanager
def in_the_log() -> Iterator[None]:
    """For a process whose standard error is its log."""
    token = _is_logged.set(True)
    try:
        yield
    finally:
        _is_logged.reset(token)


def note(step: str, fraction: float | None = None) -> None:
    """Outside `shown` it does nothing."""
    if job := _job.get():
        percent = None if fraction is None else int(100 * min(max(fraction, 0), 1))
        job.place = _Place(step, percent)


def through(step: str, items: Iterable[T], total: int) -> Iterator[T]:
    """`total` may be an estimate."""
    for done, item in enumerate(items):
        if done % _ITEMS_PER_NOTE == 0:
            note(step, done / max(total, 1))
        yield item


def _tell(job: _Job, event: str | None) -> None:
    if event is None and sys.stderr and sys.stderr.isatty():
        if job.ended.wait(_SECONDS_BEFORE_BAR):
            return
        _draw_bar(job)
    while not job.ended.wait(_SECONDS_PER_LINE):
        step, percent = job.place
        if event:
            logs.info(event, step=step, percent=percent)
        elif sys.stderr:
            share = "" if percent is None else f", {percent}%"
            print(f"[{job.elapsed}] {printable(step)}{share}", file=sys.stderr, flush=True)


def _draw_bar(job: _Job) -> None:
    """Until the job ends, unless the terminal cannot redraw a line."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    if not (console := Console(stderr=True)).is_interactive:
        return
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        # A job that is killed would leave it hidden.
        console.show_cursor()
        while not job.ended.is_set():
            (step, percent), line = job.place, Table.grid(padding=(0, 1))
            bar = () if percent is None else (ProgressBar(100, percent, width=20), f"{percent}%")
            line.add_row(str(job.elapsed), Text(printable(step), no_wrap=True), *bar)
            live.update(line, refresh=True)
            job.ended.wait(_SECONDS_PER_FRAME)
