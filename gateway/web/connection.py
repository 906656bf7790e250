"""A client's connection, which is dropped if the client stops reading or sending."""

import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

# uvicorn queues without limit the requests of a client that reads no answers.
_MOST_PIPELINED = 128


class Connection(HttpToolsProtocol):
    _waiting_on: object = None
    _waiting_since = 0.0
    # With pipelining, `cycle` is a later one.
    _answering: RequestResponseCycle | None = None

    def on_headers_complete(self) -> None:
        if len(self.pipeline) < _MOST_PIPELINED:
            super().on_headers_complete()
            self._answering = self._answering or self.cycle
        else:
            self.drop()

    def on_response_complete(self) -> None:
        self._answering = self.pipeline[-1][0] if self.pipeline else None
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the newest request, and another would write to a closed socket.
        if self._answering:
            self._answering.disconnected = True
        super().connection_lost(exc)

    def drop_if_stalled(self, seconds: float) -> None:
        """Call it regularly. Time that the gateway takes to answer does not count."""
        cycle, unread, now = self.cycle, self.transport.get_write_buffer_size(), time.monotonic()
        is_clients_turn = unread or cycle is None or cycle.more_body or cycle.response_complete
        waiting_on = (cycle, unread) if is_clients_turn else None
        if waiting_on != self._waiting_on:
            self._waiting_on, self._waiting_since = waiting_on, now
        elif waiting_on and now - self._waiting_since > seconds:
            self.drop()

    def drop(self) -> None:
        # Closing would wait for the client to read what is left.
        self.transport.abort()
