"""A loopback HTTP server that records what it is sent, for callbacks and for exchange rates."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)


class Receiver:
    def __init__(self):
        self.received = []
        self.status = 200
        self.body = b""
        # Cleared to make the server hang.
        self.answering = threading.Event()
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, answer = receiver.status, receiver.body
                receiver.received.append(Received(dict(self.headers), body))
                receiver.answering.wait()
                self.send_response(status)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST = answer  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def events(self):
        return [request.event for request in self.received]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
