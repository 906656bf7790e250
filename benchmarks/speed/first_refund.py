"""How long a large account waits for its first refund, on a new ledger."""

import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from benchmarks import servers
from benchmarks.account import SPAN_SECONDS
from benchmarks.load import ask
from benchmarks.refunds import refund_call
from benchmarks.servers import Server
from benchmarks.speed.bench import Bench

PAGE_SECONDS = 0.3
RETRY_SECONDS = 0.1


def first_refund(bench: Bench) -> None:
    count, now = bench.options.past_refunds, datetime.now(UTC)
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    in_day, in_month = (
        int((now - start).total_seconds() * count / SPAN_SECONDS)
        for start in (today, today.replace(day=1))
    )
    print(f"{count:,} past refunds: {in_day:,} of today, and {in_month:,} of this month (UTC)")
    for name, caps in (("A daily cap", servers.DAILY_CAP), ("A monthly cap too", servers.CAPS)):
        with ExitStack() as stack:
            upstream = servers.start_upstream(stack, past_refunds=count, page_seconds=PAGE_SECONDS)
            config = servers.write_config(bench.directory / name, upstream, caps=caps)
            began = time.monotonic()
            gateway = servers.start_gateway(stack, config, until="/healthz")
            # This customer's one past refund was two months ago, so the default pack pays them.
            answer = _ask_again_on_503(gateway, count * 3 // 4, began + bench.options.patience)
            waited, counts = time.monotonic() - began, servers.upstream_counts(upstream)
            if answer is not None and (answer[0], counts["writes"]) != (200, 1):
                sys.exit(f"the first refund made {counts['writes']} writes: {answer[1].decode()}")
            print(
                f"{name}: {'paid' if answer else 'NOT PAID'} after {waited:.1f} s and "
                f"{counts['pages']:,} pages; at most {counts['peak']} reads a second"
            )
            if answer and in_month > 1:
                _check_history_counts(bench, gateway, upstream, in_month // 2)


def _check_history_counts(bench: Bench, gateway: Server, upstream: Server, customer: int) -> None:
    """A quick first refund is worth nothing if a second one in a month gets through with it."""
    answer = _ask_again_on_503(gateway, customer, time.monotonic() + bench.options.patience)
    if (
        not answer
        or b"already has a refund" not in answer[1]
        or servers.upstream_calls(upstream)[1] != 1
    ):
        sys.exit(f"a customer with a refund this month was not denied another: {answer}")


def _ask_again_on_503(
    gateway: Server, customer: int, gives_up_at: float
) -> tuple[int, bytes] | None:
    request = refund_call(f"ch_past{customer}xnew")
    while (seconds_left := gives_up_at - time.monotonic()) > 0:
        with suppress(TimeoutError):
            if (answer := ask(gateway.port, request, seconds_left))[0] != 503:
                return answer
        time.sleep(RETRY_SECONDS)
    return None
