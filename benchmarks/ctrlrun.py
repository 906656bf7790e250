"""CTRLRun's MCP gateway, with its default store, in front of the canned MCP server."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import servers
from benchmarks.servers import Server

_POLICY = """
schema: ctrlrun.policy/v2
actions:
  mcp.shop.stripe_refund:
    effect: "refund:{charge}"
    rules:
      - when: { amount_gte: 0, amount_lte: 10000 }
        decision: allow
      - when: { amount_gte: 0, amount_lte: 50000 }
        decision: approve
      - decision: deny
"""


def start(
    stack: ExitStack, program: str, directory: Path, upstream: Server, certificates: bool
) -> Server:
    """It makes an HTTP client for each call, which loads the CA bundle unless told otherwise."""
    directory.mkdir()
    (directory / "ctrlrun.yaml").write_text(_POLICY)
    # Nothing else, so that no proxy, store or exporter of the user's is picked up.
    environment = {} if certificates else {"SSL_CERT_DIR": str(directory)}
    port, log = servers.free_port(), stack.enter_context((directory / "log").open("w"))
    command = (
        *(program, "gateway", "--upstream", f"http://127.0.0.1:{upstream.port}/mcp"),
        *("--alias", "shop", "--principal", "support-bot", "--listen", f"127.0.0.1:{port}"),
    )
    process = stack.enter_context(
        servers.running(command, cwd=directory, env=environment, stdout=log, stderr=log)
    )
    servers.wait_for(process, port, "/", status=404, log=Path(log.name))
    return Server(port, process.pid)


def committed(directory: Path) -> int:
    with closing(sqlite3.connect(directory / ".ctrlrun/state.db")) as store:
        return store.execute("SELECT COUNT(*) FROM receipts WHERE result = 'committed'").fetchone()[
            0
        ]
