"""Whether a refund costs more when many came before it."""

from benchmarks import servers
from benchmarks.ratios import spread
from benchmarks.refunds import judged
from benchmarks.speed.bench import CALLERS, Bench

LEDGER_SIZES = (10_000, 1_000_000)


def scale(bench: Bench) -> None:
    from benchmarks.fill import fill

    upstream, gateways = servers.start_upstream(bench.stack), []
    for size in LEDGER_SIZES:
        fill(bench.directory / f"ledger-{size}" / "data", size)
        gateways.append(bench.gateway(f"ledger-{size}", upstream))
        judged(gateways[-1:], upstream, CALLERS, 1)
    ratios = []
    for _ in range(bench.options.rounds):
        # Short runs, since each adds to a ledger whose size is the point.
        small, large = (judged([one], upstream, CALLERS, 2).per_second for one in gateways)
        ratios.append(small / large)
    print(f"A refund with {LEDGER_SIZES[1]:,} in the ledger, over {LEDGER_SIZES[0]:,}:", end=" ")
    print(f"{spread(ratios)}; ready in {gateways[1].seconds_to_ready:.2f} s")
