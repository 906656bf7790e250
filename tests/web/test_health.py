"""What `/readyz` and the metrics say of the ledger and the background jobs."""

import asyncio
import resource
import threading

import pytest

from gateway.app import runtime, workers
from gateway.app.workers import Job
from gateway.domain.errors import Unavailable
from gateway.ledger import Ledger, heartbeat
from tests.helpers.checks import code
from tests.helpers.clock import eventually
from tests.helpers.console import reload
from tests.helpers.metrics import scrape

UP, DOWN = (200, 1), (503, 0)


@pytest.fixture(autouse=True)
def _operator(deployment):
    deployment.add_key("operator", "ops")


@pytest.fixture
def extra_jobs(monkeypatch):
    """A list of jobs to run beside the gateway's own. Ask for it before `gateway`."""
    extra, own = [], runtime._jobs
    monkeypatch.setattr(runtime, "_jobs", lambda *parts: [*own(*parts), *extra])
    return extra


def health(gateway, url=""):
    return gateway.http.get(f"{url}/readyz").status_code, scrape(gateway, url)["ledger_up",]


def refund(gateway, url=""):
    data = {"charge": gateway.stripe.add_charge(5000)["id"]}
    return code(gateway.call("POST", f"{url}/v1/refunds", data=data))


@pytest.mark.sqlite_only
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_with_no_room_for_a_refund_is_down_until_it_has(deployment, spawn):
    [process] = spawn()
    size = deployment.ledger_path.with_name("ledger.db-wal").stat().st_size
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)

    def failures():
        return scrape(deployment, process.url).get(("warnings_total", "ledger_write_failed"), 0)

    # Room for several small writes.
    resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (size + 50_000, most))
    assert refund(deployment, process.url) == "gateway_unavailable"
    assert health(deployment, process.url) == DOWN
    before = failures()
    eventually(lambda: failures() > before)  # It has tried again by itself.
    assert health(deployment, process.url) == DOWN

    resource.prlimit(process.process.pid, resource.RLIMIT_FSIZE, (most, most))
    eventually(lambda: health(deployment, process.url) == UP)
    assert refund(deployment, process.url) == "paid"


@pytest.mark.postgres
@pytest.mark.parametrize("deployment", ["postgresql"], indirect=True)
def test_a_full_postgresql_is_noticed_with_no_traffic_and_so_is_its_recovery(gateway):
    define = "CREATE OR REPLACE FUNCTION disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {}; END'"
    gateway.sql(define.format("RAISE disk_full"))
    for table in ("ledger_values", "requests"):
        gateway.sql(f"CREATE TRIGGER disk BEFORE INSERT ON {table} FOR ROW EXECUTE FUNCTION disk()")

    eventually(lambda: health(gateway) == DOWN)
    assert refund(gateway) == "gateway_unavailable"

    gateway.sql(define.format("RETURN NEW"))
    eventually(lambda: health(gateway) == UP)
    assert refund(gateway) == "paid"


def test_a_ledger_whose_writes_hang_is_down(gateway, monkeypatch):
    answering, write = threading.Event(), Ledger.write

    async def hanging(ledger, *work):
        await asyncio.to_thread(answering.wait, 30)
        return await write(ledger, *work)

    with monkeypatch.context() as patch:
        patch.setattr(heartbeat, "_SILENCE_SECONDS", 4)
        patch.setattr(Ledger, "write", hanging)
        eventually(lambda: gateway.http.get("/readyz").status_code == 503)
        assert health(gateway) == DOWN
        answering.set()

    eventually(lambda: health(gateway) == UP)


def test_probes_without_a_key_never_reach_the_ledger(deployment, monkeypatch):
    monkeypatch.setattr(workers._Lease, "renew", lambda _: asyncio.sleep(0))
    monkeypatch.setattr(runtime, "_jobs", lambda *_: ())
    gateway = deployment.start(wait=False)
    used = []

    with monkeypatch.context() as patch:
        for method in ("read", "report", "write"):
            patch.setattr(Ledger, method, lambda _, *work: asyncio.sleep(0, used.append(work)))
        for path in ("/healthz", "/readyz", "/metrics"):
            gateway.http.get(path)

    assert used == []


@pytest.mark.parametrize(
    ("error", "problem"),
    [
        (None, "has been on one pass for over 2 seconds"),
        (Unavailable("Square cannot be read."), "has failed"),
        (KeyError("a bug"), "has failed"),
    ],
)
def test_a_stalled_job_is_named_until_it_recovers_and_refunds_go_on(
    deployment, extra_jobs, monkeypatch, error, problem
):
    monkeypatch.setattr(workers, "_AFTER_FAILURE_SECONDS", 0.05)
    mended = threading.Event()

    async def one_pass():
        if error and not mended.is_set():
            raise error
        await asyncio.to_thread(mended.wait, 30)

    extra_jobs.append(Job("recovery (square)", one_pass, patience_seconds=300 if error else 2))
    gateway = deployment.start()

    named = f"ready\nstalled: the job `recovery (square)` {problem}"
    eventually(lambda: gateway.http.get("/readyz").text.startswith(named))
    metrics = scrape(gateway)
    assert (metrics["job_stalled", "recovery (square)"], metrics["job_stalled", "expiry"]) == (1, 0)
    assert (health(gateway), refund(gateway)) == (UP, "paid")

    mended.set()
    eventually(lambda: gateway.http.get("/readyz").text == "ready\n")


def test_a_reload_starts_new_jobs_and_stops_only_those_that_are_gone(deployment, extra_jobs):
    events = []

    def endless(name):
        async def one_pass():
            events.append(f"{name} began")
            try:
                await asyncio.Event().wait()
            finally:
                events.append(f"{name} ended")

        return Job(name, one_pass)

    extra_jobs[:] = map(endless, ("kept", "gone"))
    gateway = deployment.start()
    eventually(lambda: len(events) == 2)

    extra_jobs[:] = map(endless, ("kept", "new"))
    reload(gateway)

    eventually(lambda: len(events) >= 4)
    assert sorted(events) == ["gone began", "gone ended", "kept began", "new began"]
    assert ("job_stalled", "gone") not in scrape(gateway)
