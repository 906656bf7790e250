"""Wires a config into a working gateway, and keeps its background jobs running."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

import httpx

from gateway import pipeline
from gateway.app import workers
from gateway.app.identity_provider import load_access_tokens, load_identity_provider
from gateway.app.order_source import load_order_source
from gateway.app.transports import Transports, open_transports
from gateway.app.workers import Job, Workers
from gateway.auth import scoped_keys, sessions
from gateway.auth.keys import KeyRing
from gateway.auth.signing_key import load_signer
from gateway.config import Config
from gateway.config.advice import advice
from gateway.config.description import Description
from gateway.delivery.dispatcher import Dispatcher, reschedule
from gateway.delivery.endpoints import EndpointRegistry, load_endpoints
from gateway.domain.errors import Unavailable
from gateway.domain.payments import ProcessorAccount
from gateway.domain.records import Movement
from gateway.domain.time import Clock, system_clock
from gateway.ledger import (
    Ledger,
    Transaction,
    checkpoints,
    heartbeat,
    open_ledger,
    search_signatures,
    signing_keys,
)
from gateway.ledger.db.sqlite_file import shared_filesystem
from gateway.ledger.event_store import LedgerEventStore
from gateway.pipeline import Context
from gateway.processors.base import Processor
from gateway.processors.connecting import connect
from gateway.processors.event_store import UsesEventStore
from gateway.reconcile import sync, webhooks
from gateway.services import presses, privacy, rates
from gateway.services import store_credit as credit_expiry
from gateway.services.audit import config_changes
from gateway.services.audit.config_changes import Cause
from gateway.services.returns import lifecycle as return_expiry
from gateway.support import logs
from gateway.support.proxy import Proxy
from gateway.support.signing import Signer
from gateway.support.tomlfile import FileError

_NEEDS_RESTART = ("host", "port", "public_url", "data_dir", "no_proxy")
_RETIRED = "this key has been retired; reload with the one that replaced it, or with a new one"


class Runtime:
    """A reload replaces its parts, so take them from here for each request."""

    # Set by `open_runtime`, as the jobs need the rest.
    workers: Workers
    # The config as this process last put it on record.
    _on_record: Description | None = None

    def __init__(
        self,
        context: Context,
        transports: Transports,
        database_url: str | None,
        proxy: Proxy | None,
    ) -> None:
        self.context = context
        self.heartbeat = heartbeat.Heartbeat(context.ledger)
        self.keys = KeyRing(context.config)
        self.endpoints = load_endpoints(context.config, transports.to_others)
        self.identity_provider = load_identity_provider(context.config, transports.to_others)
        self.access_tokens = load_access_tokens(context.config, transports.to_others, context.clock)
        self.signer: Signer = load_signer(context.config)
        self._database_url = database_url
        self._proxy = proxy
        self._to_processors = transports.to_processors
        self.to_others = transports.to_others

    def endpoint_registry(self) -> EndpointRegistry:
        return EndpointRegistry(self.context, self.endpoints, self.signer)

    async def reload(self, config: Config, cause: Cause | None = None) -> None:
        """All or nothing, secrets included. Raises `FileError` or `LedgerUnavailable`."""
        old = self.context
        self._refuse_what_needs_restart(config)
        signer = load_signer(config, may_create=False)
        adapters = connect(config, self._to_processors, old.clock)
        orders = load_order_source(config, adapters, self.to_others, old.clock)
        keys = KeyRing(config, self.keys.rate_limiter)
        identity_provider = load_identity_provider(config, self.to_others)
        access_tokens = load_access_tokens(config, self.to_others, old.clock)
        endpoints, book = load_endpoints(config, self.to_others), old.rates
        if config.settings.rates != old.config.settings.rates:
            book = await rates.open_rate_book(config.settings.rates, old.ledger)
        _give_event_stores(adapters, old.ledger)
        now = old.clock()
        before, after = (sync.start_of_what_counts(one, now) for one in (old.config, config))
        replaced_accounts = _in_other_mode(old, adapters)
        readiness = old.readiness.for_new_config(replaced_accounts, counts_more=after < before)
        context = replace(
            old, config=config, processors=adapters, orders=orders, rates=book, readiness=readiness
        )
        replaced = None if signer.public_key == self.signer.public_key else self.signer
        await self.put_on_record(context, signer, cause or Cause("reload"), replaced)
        self.context, self.keys, self.endpoints, self.signer = context, keys, endpoints, signer
        self.identity_provider, self.access_tokens = identity_provider, access_tokens
        self.workers.refresh()

    async def put_on_record(
        self, context: Context, signer: Signer, cause: Cause, replaced: Signer | None = None
    ) -> None:
        """Note the config and the signing key that are coming into force. Raises `FileError`."""
        config = context.config
        for warning in config_warnings(config):
            logs.warning("config_warning", warning=warning)
        # A thousand rules take a while, and a reload comes in the midst of refunds.
        incoming = await asyncio.to_thread(config_changes.prepare, config, signer, replaced)
        is_new_here = self._on_record not in (None, incoming.description)

        def write(tx: Transaction) -> None:
            if replaced and tx.read(signing_keys.is_retired(signer)):
                raise FileError(config.path, f"server.signing_key: {_RETIRED}")
            sessions.end_unproven(tx, context)
            signing_keys.register(tx, signer, context.clock(), replaced)
            config_changes.record(tx, incoming, cause, context.clock(), is_new_here=is_new_here)

        await context.ledger.write(write)
        self._on_record = incoming.description
        if replaced:
            retired, successor = str(replaced.public_key), str(signer.public_key)
            logs.info("key_rotated", retired=retired, successor=successor)

    def _refuse_what_needs_restart(self, config: Config) -> None:
        before, after = self.context.config.settings.server, config.settings.server
        changed = [key for key in _NEEDS_RESTART if getattr(before, key) != getattr(after, key)]
        # The secrets themselves, which can change under the same name.
        if config.database_url() != self._database_url:
            changed.append("database_url")
        if "no_proxy" not in changed and config.proxy() != self._proxy:
            changed.append("outbound_proxy")
        if changed:
            raise FileError(config.path, *(f"server.{key}: needs a restart" for key in changed))


@asynccontextmanager
async def open_context(
    config: Config,
    *,
    clock: Clock = system_clock,
    transport: Transports | httpx.AsyncBaseTransport | None = None,
) -> AsyncIterator[Context]:
    """The pipeline with no background jobs, as for a command. Raises `FileError` or `LedgerError`.

    It sends nothing until `sync.get_ready` has run. On the way out, sends in flight finish.
    A single `transport` carries the calls to processors and to the shop alike.
    """
    async with AsyncExitStack() as stack:
        if transport is None:
            transport = await stack.enter_async_context(open_transports(config.proxy()))
        elif not isinstance(transport, Transports):
            transport = Transports(transport, transport)
        adapters = connect(config, transport.to_processors, clock)
        orders = load_order_source(config, adapters, transport.to_others, clock)
        ledger = await stack.enter_async_context(
            open_ledger(config.settings.server.data_dir, config.database_url())
        )
        _give_event_stores(adapters, ledger)
        book = await rates.open_rate_book(config.settings.rates, ledger)
        context = Context(
            config=config,
            ledger=ledger,
            processors=adapters,
            orders=orders,
            rates=book,
            clock=clock,
        )
        await sync.load_progress(context)
        stack.push_async_callback(context.in_flight.finish)
        yield context


@asynccontextmanager
async def open_runtime(config: Config, *, clock: Clock = system_clock) -> AsyncIterator[Runtime]:
    """Raises `FileError` or `LedgerError`. On the way out, sends in flight are finished."""
    check_secrets(config)
    # Now, as they may be replaced while the ledger opens.
    database_url, proxy = config.database_url(), config.proxy()
    async with AsyncExitStack() as stack:
        transports = await stack.enter_async_context(open_transports(proxy))
        context = await stack.enter_async_context(
            open_context(config, clock=clock, transport=transports)
        )
        runtime = Runtime(context, transports, database_url, proxy)
        await runtime.put_on_record(context, runtime.signer, Cause("start"))
        stack.push_async_callback(_wind_down, runtime)
        dispatcher = await stack.enter_async_context(
            aclosing(Dispatcher(runtime.endpoint_registry))
        )
        jobs = partial(_jobs, runtime, dispatcher, await _stranded_sends(context))
        runtime.workers = await stack.enter_async_context(workers.running(context.ledger, jobs))
        yield runtime


def check_secrets(config: Config) -> None:
    """Read every secret as starting would, with no network or ledger. Raises `FileError`."""
    adapters = connect(config, httpx.AsyncBaseTransport())
    load_order_source(config, adapters, httpx.AsyncBaseTransport(), system_clock)
    load_endpoints(config, httpx.AsyncBaseTransport())
    load_identity_provider(config, httpx.AsyncBaseTransport())
    KeyRing(config)
    config.database_url()
    if config.settings.server.signing_key:
        load_signer(config)


def config_warnings(config: Config) -> list[str]:
    warnings, server = list(advice(config)), config.settings.server
    if not server.database_url and (filesystem := shared_filesystem(server.data_dir)):
        warnings.append(
            f"server.data_dir is on a {filesystem} mount, where SQLite's locks and write-ahead log "
            "are not safe: the ledger could be corrupted or a cap passed. Move it to a local disk."
        )
    return warnings


def _give_event_stores(adapters: Mapping[str, Processor], ledger: Ledger) -> None:
    """Adapters are made first, so that a bad key is reported before a ledger is created."""
    for adapter in adapters.values():
        if isinstance(adapter, UsesEventStore):
            adapter.use_event_store(LedgerEventStore(ledger, adapter.id))


async def _stranded_sends(context: Context) -> list[Movement]:
    """A failure is no reason not to start: recovery takes each up once its lease lapses."""
    try:
        return await pipeline.find_stranded_sends(context)
    except Exception as error:
        workers.log_failure("stranded", error)
        return []


def _jobs(runtime: Runtime, dispatcher: Dispatcher, stranded: Sequence[Movement]) -> Iterator[Job]:
    """Listed at the start, and again after each reload."""

    def current(
        one_pass: Callable[[Context], Awaitable[object]],
    ) -> Callable[[], Awaitable[object]]:
        return lambda: one_pass(runtime.context)

    def look_up_stranded(context: Context) -> Awaitable[object]:
        return pipeline.look_up_stranded_sends(context, stranded)

    def sign_checkpoint(context: Context) -> Awaitable[object]:
        return checkpoints.sign_if_due(context.ledger, runtime.signer, context.clock())

    yield Job("heartbeat", runtime.heartbeat.beat, heartbeat.INTERVAL_SECONDS, is_shared=False)
    yield Job(
        "signing key", lambda: _check_key(runtime.context, runtime.signer), 5, is_shared=False
    )
    for processor_id in runtime.context.processors:
        yield from _jobs_for(runtime, processor_id)
    yield Job(
        "rates", lambda: rates.refresh_if_due(runtime.context, runtime.to_others), is_shared=False
    )
    # Only once: afterwards a lease that lapses is what says that a sender is gone.
    yield Job("stranded", current(look_up_stranded), None, is_shared=False)
    yield Job("schedules", current(pipeline.correct_schedules), 1)
    yield Job("delivery", dispatcher.dispatch)
    yield Job("expiry", current(pipeline.expire_holds), 0.5)
    yield Job("nudges", current(pipeline.follow_up_due), 1)
    yield Job("checkpoints", current(sign_checkpoint), 1)
    yield Job("returns", current(return_expiry.expire_due), 1)
    yield Job("credits", current(credit_expiry.expire_due), 1)
    yield Job("rescheduling", current(reschedule), 5)
    yield Job("presses", current(presses.answer_abandoned), 1)
    yield Job("sessions", current(sessions.trim), 5)
    yield Job("scoped keys", current(scoped_keys.trim), 5)
    yield Job("search", lambda: search_signatures.build_due(runtime.context.ledger), 5)
    yield Job("retention", current(privacy.erase_due), 60)
    yield Job("old webhooks", current(webhooks.forget_old), 3600)


def _jobs_for(runtime: Runtime, processor_id: str) -> Iterator[Job]:
    """The jobs that call a processor. Each processor has its own, so that none waits on another."""

    def job(name: str, one_pass: Callable[[Context, str], Awaitable[None]], pause: float) -> Job:
        return Job(
            f"{name} ({processor_id})", lambda: one_pass(runtime.context, processor_id), pause
        )

    def failed_reads() -> int:
        return sync.failures(runtime.context, processor_id)

    yield replace(job("readiness", sync.get_ready, 0.1), is_shared=False)
    yield replace(job("history", sync.sync_due, 1), failures=failed_reads)
    yield job("recovery", pipeline.recover_due, 0.25)
    yield job("webhooks", webhooks.follow_due, 0.25)
    yield job("release", pipeline.send_cleared, 0.5)
    if runtime.context.orders:
        yield job("orders", pipeline.link_unpriced, 5)


def _in_other_mode(old: Context, adapters: Mapping[str, Processor]) -> set[ProcessorAccount]:
    """A test key that is swapped for a live one leads to another history, under the same name."""
    return {
        account
        for account in old.accounts()
        if (adapter := adapters.get(account.processor_id))
        and adapter.is_live != old.processors[account.processor_id].is_live
    }


async def _check_key(context: Context, signer: Signer) -> None:
    """It fails, and so is named as stalled, in a replica that a rotation has left behind."""
    if await context.ledger.read(signing_keys.is_retired(signer)):
        logs.warning("signing_key_retired", error=_RETIRED)
        raise Unavailable(_RETIRED)


async def _wind_down(runtime: Runtime) -> None:
    context = runtime.context
    await context.in_flight.finish()
    with suppress(Unavailable):
        await checkpoints.sign_now(context.ledger, runtime.signer, context.clock())
