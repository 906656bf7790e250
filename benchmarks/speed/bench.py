"""What each part is given: the options, a scratch directory, and a stack that ends its servers."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import servers
from benchmarks.servers import Server

CALLERS = 32


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    directory: Path
    stack: ExitStack

    @contextmanager
    def briefly(self) -> Iterator["Bench"]:
        """For servers that must not outlast a block."""
        with ExitStack() as stack:
            yield replace(self, stack=stack)

    def gateway(
        self, name: str, upstream: Server, database_url: str | None = None, **settings
    ) -> Server:
        config = servers.write_config(self.directory / name, upstream, database_url, **settings)
        return servers.start_gateway(self.stack, config)
