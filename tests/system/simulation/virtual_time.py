"""An event loop on which waiting costs nothing, and everything happens in a repeatable order."""

import asyncio
import selectors

# So that a timer is due however its time was rounded.
_NUDGE_SECONDS = 1e-6


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("Every task is waiting, and nothing can wake any of them.")
        if timeout > 0:
            self.now += timeout + _NUDGE_SECONDS
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = _SkippingSelector()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.now

    def run_in_executor(self, executor, func, *args):
        raise RuntimeError("A thread would make the run unrepeatable.")
