"""A loopback stand-in for the part of Slack's Web API that the gateway calls."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "xoxb-a-token-for-tests"
CHANNEL = "C0REFUNDS"
MEMBERS = {"finance": "U0FINANCE", "owner": "U0OWNER"}

# What each kind of address comes to. A member's id stands for the app's conversation with them.
_CONVERSATIONS = {"#refunds": CHANNEL, CHANNEL: CHANNEL} | {
    member: f"D{member[1:]}" for member in MEMBERS.values()
}
_LONGEST_TEXT = {"header": 150, "section": 3000}


class FakeSlack:
    def __init__(self):
        # As they now stand, each with its conversation's id in `channel`.
        self.messages = []
        self.calls = []
        self.scopes = "chat:write"
        # If set, every call is answered 429 with this in Retry-After.
        self.retry_after = None
        # Cleared to make the server hang.
        self.answering = threading.Event()
        self.answering.set()
        self._lock = threading.Lock()
        slack = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                arguments = json.loads(self.rfile.read(int(self.headers["content-length"])))
                method, pause = self.path.removeprefix("/api/"), slack.retry_after
                slack.calls.append(method)
                if not slack.answering.is_set():
                    slack.answering.wait()
                    return
                if pause:
                    answer = _error("ratelimited")
                elif self.headers["authorization"] != f"Bearer {TOKEN}":
                    answer = _error("invalid_auth")
                else:
                    with slack._lock:
                        answer = slack._answer(method, arguments)
                body = json.dumps(answer).encode()
                self.send_response(429 if pause else 200)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("X-OAuth-Scopes", slack.scopes)
                if pause:
                    self.send_header("Retry-After", str(pause))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/api"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def to(self, name):
        """The messages to an approver, or to "#refunds"."""
        conversation = _CONVERSATIONS[MEMBERS.get(name, name)]
        return [message for message in self.messages if message["channel"] == conversation]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method, arguments):
        if method == "auth.test":
            return {"ok": True, "team": "Shop", "user": "refunds"}
        if not all(map(_is_valid, arguments.get("blocks", ()))):
            return _error("invalid_blocks")
        if method == "chat.postMessage":
            if arguments["channel"] not in _CONVERSATIONS:
                return _error("channel_not_found")
            ts = f"1781524800.{len(self.calls):03}{len(self.messages):03}"
            place = {"channel": _CONVERSATIONS[arguments["channel"]], "ts": ts}
            self.messages.append(arguments | place)
            return {"ok": True, **place}
        if method == "chat.update":
            # Unlike posting, this takes neither a name nor a member's id.
            if arguments["channel"] not in _CONVERSATIONS.values():
                return _error("channel_not_found")
            for message in self.messages:
                if (message["channel"], message["ts"]) == (arguments["channel"], arguments["ts"]):
                    message.update(arguments)
                    return {"ok": True, "channel": message["channel"], "ts": message["ts"]}
            return _error("message_not_found")
        return _error("unknown_method")


def _error(code):
    return {"ok": False, "error": code}


def _is_valid(block):
    longest = _LONGEST_TEXT.get(block["type"])
    return longest is None or 0 < len(block["text"]["text"]) <= longest


@pytest.fixture
def slack(deployment):
    """The deployment's `[slack]`, with a channel and each approver's id. Ask before `gateway`."""
    with closing(FakeSlack()) as slack:
        (deployment.directory / "slack.key").write_text(TOKEN)
        deployment.configure(
            slack={"bot_token": "file:slack.key", "channel": "#refunds", "base_url": slack.url},
            approvers={name: {"slack_user": member} for name, member in MEMBERS.items()},
        )
        yield slack
