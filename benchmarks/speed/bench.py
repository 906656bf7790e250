"""What each part is given: the options, a scratch directory, and a stack that ends its servers."""

import argparse
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks import servers
from benchmarks.servers import Server

CALLERS = 32


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    directory: Path
    stack: ExitStack

    def gateway(self, name: str, upstream: Server, database_url: str | None = None) -> Server:
        config = servers.write_config(self.directory / name, upstream, database_url)
        return servers.start_gateway(self.stack, config)
