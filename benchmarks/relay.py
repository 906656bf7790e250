"""A TCP relay that puts a server at a distance, and counts round trips.

The whole delay falls on the way there, which takes half the timers and looks the same from both
ends. It waits in `select`, because epoll and the event loops round a wait up to a millisecond.
Each line on its input sets the delay, in seconds, and is answered with the count so far.
"""

import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress


class Relay:
    def __init__(self, listener: socket.socket, port: int) -> None:
        self.listener, self.port, self.delay_seconds = listener, port, 0.0
        self.peers: dict[socket.socket, socket.socket] = {}
        self.clients: set[socket.socket] = set()
        self.awaiting_answer: set[socket.socket] = set()
        self.on_the_way: deque[tuple[float, socket.socket, bytes]] = deque()
        self.round_trips = 0

    def run(self) -> None:
        while True:
            wait = max(0, self.on_the_way[0][0] - time.monotonic()) if self.on_the_way else None
            for source in select.select([sys.stdin, self.listener, *self.peers], [], [], wait)[0]:
                if source is self.listener:
                    self.accept()
                elif source is not sys.stdin:
                    self.receive(source)
                elif line := sys.stdin.readline():
                    self.delay_seconds = float(line)
                    print(self.round_trips, flush=True)
                else:
                    return
            while self.on_the_way and self.on_the_way[0][0] <= time.monotonic():
                deliver(*self.on_the_way.popleft()[1:])

    def accept(self) -> None:
        client, server = (
            self.listener.accept()[0],
            socket.create_connection(("127.0.0.1", self.port)),
        )
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peers |= {client: server, server: client}
        self.clients.add(client)

    def receive(self, source: socket.socket) -> None:
        arrived, data, peer = time.monotonic(), b"", self.peers[source]
        with suppress(ConnectionError):
            data = source.recv(1 << 16)
        if source in self.clients:
            # However many packets it sends before it hears back, they are one round trip.
            self.round_trips += bool(data) and source not in self.awaiting_answer
            self.awaiting_answer.add(source)
            self.on_the_way.append((arrived + self.delay_seconds, peer, data))
        else:
            self.awaiting_answer.discard(peer)
            deliver(peer, data)
        if not data:
            del self.peers[source]
            self.clients.discard(source)


def deliver(end: socket.socket, data: bytes) -> None:
    """No data means that the other end has closed."""
    with suppress(OSError):
        if data:
            end.sendall(data)
        else:
            end.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    Relay(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])).run()
