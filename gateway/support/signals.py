"""The signals that stop and reload a server. It is imported first, so it imports almost nothing."""

import signal
import sys
from collections.abc import Callable

_STOPS = (signal.SIGINT, signal.SIGTERM)


def prepare_to_serve() -> None:
    """Until `on_hangup`, a SIGHUP waits. Until `on_stop`, a SIGTERM exits at once."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    # A container's first process would otherwise ignore it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def on_hangup(handle: Callable[[], object]) -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: handle())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])


def ignore_hangups() -> None:
    """No handler would do: Python puts the deadly default back in its place as it exits."""
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def on_stop(handle: Callable[[], object]) -> None:
    """Call `handle` for the first SIGINT or SIGTERM, and ignore any more."""

    def once(*_: object) -> None:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)
        handle()

    for number in _STOPS:
        signal.signal(number, once)
