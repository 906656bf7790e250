"""Puts a released ledger back in service. Its writer and its test share this."""

import json
import re
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager
from hashlib import sha256
from unittest.mock import patch

import psycopg
import stripe

from gateway.sandbox import Request
from tests.helpers.api import OPERATOR, Api
from tests.helpers.clock import eventually
from tests.helpers.deployment import AGENT, Deployment
from tests.helpers.receiver import Receiver
from tests.helpers.square import SquareSide

# One process for them all, since starting one takes far longer than a command does.
_RUN_COMMANDS = """
import contextlib, io, json, runpy, sys
config, printed = sys.argv[1], {}
for command in sys.argv[2:]:
    sys.argv = ["refund-gateway", *command.split(), "--json", "--config", config]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        runpy.run_module("gateway", run_name="__main__")
    printed[command] = json.loads(output.getvalue())
print(json.dumps(printed))
"""
_POSTGRESQL_TYPES = {"INTEGER": "BIGINT", "TEXT": 'TEXT COLLATE "C"'}


class Shop:
    """A deployment with both sandboxes, whose ids are the same on every run."""

    def __init__(self, gateway, square, receiver, setup):
        self.gateway, self.square, self.receiver, self.setup = gateway, square, receiver, setup
        self.sandboxes = {"stripe": gateway.stripe, "square": square.sandbox}
        self.api = Api(gateway)
        _number_ids(gateway.stripe)
        for name, text in setup["files"].items():
            (gateway.directory / name).write_text(text)
        gateway.configure(agent={"callback_url": receiver.url}, **setup["config"])

    def ask(self, request):
        """Make a recorded request, and return the answer's status and body."""
        status, body = getattr(self, f"_ask_{request['via']}")(request)
        return {"status": status, "body": body}

    def _ask_api(self, request):
        by = request.get("by", AGENT)
        response = self.api.post(request["to"], by=by, key=request["key"], **request["body"])
        return response.status_code, response.json()

    def _ask_stripe(self, request):
        sdk = self.gateway.sdk(max_network_retries=0, stripe_version=self.setup["stripe_version"])
        service = {
            "refunds": sdk.refunds,
            "credit_notes": sdk.credit_notes,
            "balance_transactions": sdk.customers.balance_transactions,
        }[request["to"]]
        options = {"idempotency_key": request["key"], "stripe_account": request.get("account")}
        try:
            made = service.create(*request.get("ids", ()), request["body"], options)
        except stripe.StripeError as error:
            return error.http_status, error.json_body
        return made.last_response.code, json.loads(made.last_response.body)

    def _ask_square(self, request):
        from square.core.api_error import ApiError

        try:
            made = self.square.sdk().refunds.refund_payment(
                idempotency_key=request["key"],
                request_options={"max_retries": 0},
                **request["body"],
            )
        except ApiError as error:
            return error.status_code, error.body
        return 200, made.model_dump(mode="json", exclude_none=True)

    def print_json(self, commands):
        """What each command prints with `--json`."""
        run = [sys.executable, "-c", _RUN_COMMANDS, self.gateway.config_path, *commands]
        result = subprocess.run(run, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def view(self, path):
        return self.api.call("GET", path, by=OPERATOR).json()

    def writes(self):
        return self.gateway.writes() + self.square.writes()

    def start(self):
        """Start, and let the gateway find the refund whose send was cut short."""
        self.gateway.start()
        eventually(lambda: not self.view("/refunds?state=sending")["data"])


@contextmanager
def open_shop(directory, setup, database="sqlite"):
    with (
        patch.object(stripe, "enable_telemetry", False),
        closing(Receiver()) as receiver,
        closing(Deployment(directory, database)) as gateway,
        SquareSide(gateway, seed=1) as square,
    ):
        yield Shop(gateway, square, receiver, setup)


@contextmanager
def restored(source, directory, database="sqlite"):
    """The shop as it was when `source` was written. Nothing has opened the ledger yet."""
    setup = read_json(source / "setup.json")
    with open_shop(directory, setup, database) as shop:
        for step in setup["processors"]:
            shop.gateway.clock.set(step["at"])
            _repeat(shop.sandboxes[step["on"]], step)
        shop.gateway.clock.set(setup["now"])
        for sandbox in shop.sandboxes.values():
            sandbox.requests.clear()
        _load(source, shop.gateway)
        yield shop


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def tables(ledger):
    """Each table's name and rows, with those that are referred to first."""
    names = ledger.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    for (name,) in names.fetchall():
        yield name, ledger.execute(f"SELECT * FROM {name} ORDER BY rowid").fetchall()


def schema(ledger):
    query = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
    return [statement for (statement,) in ledger.execute(query)]


def _load(source, gateway):
    """With no help from the gateway, which must find the old format and migrate it."""
    url = gateway.store.url
    gateway.ledger_path.parent.mkdir()
    with closing(sqlite3.connect(":memory:" if url else gateway.ledger_path)) as ledger:
        ledger.executescript((source / "ledger.sql").read_text(encoding="utf-8"))
        # The writer's lease on the background jobs runs by the real clock.
        ledger.executescript("DELETE FROM leases")
        if url:
            _copy_to_postgresql(ledger, (source / "postgresql.sql").read_text(), url)


def _copy_to_postgresql(ledger, own_objects, url):
    types = re.compile(rf"\b({'|'.join(_POSTGRESQL_TYPES)})\b")
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(own_objects)
        for statement in schema(ledger):
            cursor.execute(types.sub(lambda found: _POSTGRESQL_TYPES[found[0]], statement))
        for name, rows in tables(ledger):
            with cursor.copy(f"COPY {name} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


def _repeat(sandbox, step):
    if "call" in step:
        made = getattr(sandbox, step["call"])(*step["arguments"], **step["options"])
        assert made["id"] == step["id"], "the sandbox no longer makes the ids that the ledger has"
    else:
        headers = step["headers"] | {"authorization": f"Bearer {sandbox.api_key}"}
        response = sandbox.handle(Request("POST", step["post"], headers, step["body"].encode()))
        assert response.status == 200, response.body


def _number_ids(sandbox):
    """A seed is not enough: each read draws an id too, and background jobs read when they like."""
    counts = Counter()

    def new_id(prefix):
        counts[prefix] += 1
        return f"{prefix}_{sha256(f'{prefix}{counts[prefix]}'.encode()).hexdigest()[:24]}"

    sandbox._platform.new_id = new_id
