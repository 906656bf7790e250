"""An event loop on which waiting costs nothing, and everything happens in a repeatable order."""

import asyncio
import contextvars
import heapq
import itertools
from collections import deque


class _Callback:
    """asyncio's own handles, made for real I/O and debugging, cost a tenth of a run."""

    __slots__ = ("arguments", "context", "function")

    def __init__(self, function, arguments, context):
        self.function, self.arguments = function, arguments
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.function = None


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._due, self._timers, self._order = deque(), [], itertools.count()

    def time(self):
        return self._now

    def call_soon(self, function, *arguments, context=None):
        self._due.append(callback := _Callback(function, arguments, context))
        return callback

    def call_later(self, delay, function, *arguments, context=None):
        return self.call_at(self._now + delay, function, *arguments, context=context)

    def call_at(self, when, function, *arguments, context=None):
        callback = _Callback(function, arguments, context)
        heapq.heappush(self._timers, (when, next(self._order), callback))
        return callback

    def run_in_executor(self, executor, func, *args):
        raise RuntimeError("A thread would make the run unrepeatable.")

    def _write_to_self(self):
        """There is no selector to wake."""

    def _run_once(self):
        due, timers = self._due, self._timers
        while not self._stopping:
            if due:
                callback = due.popleft()
            elif timers:
                when, _, callback = heapq.heappop(timers)
                if callback.function and when > self._now:
                    self._now = when
            else:
                raise RuntimeError("Every task is waiting, and nothing can wake any of them.")
            if callback.function:
                callback.context.run(callback.function, *callback.arguments)
