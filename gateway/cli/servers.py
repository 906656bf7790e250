"""`serve`, `demo` and `sandbox`: the commands that run until they are stopped."""

import asyncio
import errno
import gc
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import (
    DEFAULT_CONFIG,
    ConfigOption,
    clear_errors,
    fail,
    load,
    read_option,
    value_option,
)
from gateway.cli.kinds import KindChoice, naming_processors
from gateway.registry import DEFAULT_KIND

if TYPE_CHECKING:
    from gateway.app.runtime import Runtime
    from gateway.app.stopping import StopLimits
    from gateway.services.audit.config_changes import Cause
    from gateway.support.control import Reloaded

SANDBOX_PORT = 8410


def serve(
    config: ConfigOption = DEFAULT_CONFIG,
    host: Annotated[str | None, typer.Option(help="Instead of server.host.")] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Instead of server.port.")
    ] = None,
) -> None:
    """Run the gateway.

    SIGTERM or Ctrl-C stops it once sends in flight have finished. `reload` or SIGHUP reloads the
    config.
    """
    from gateway.support import control, logs, progress

    logs.write_to_stderr()
    # Before the config is read, so that no change to it can fall between the two.
    with progress.in_the_log(), control.listening(config) as requests:
        _serve(config, host, port, requests)


def _serve(
    config: Path, host: str | None, port: int | None, requests: socket.socket | None
) -> None:
    from gateway.app.runtime import open_runtime
    from gateway.app.stopping import StopLimits
    from gateway.config import values
    from gateway.services.audit.config_changes import Cause
    from gateway.support import control, logs
    from gateway.web import server, tracing
    from gateway.web.app import create_app

    loaded = load(config)
    host = read_option("--host", values.Host, host) if host else loaded.settings.server.host
    port = port or loaded.settings.server.port

    limits = StopLimits()
    limits.allow_for(loaded)

    async def run(listener: socket.socket) -> None:
        stop, one_at_a_time = server.stop_requested(limits.exit_seconds), asyncio.Lock()

        async def reload(cause: Cause) -> "Reloaded":
            async with one_at_a_time:
                return await _reload(runtime, config, cause, limits, port)

        async with (
            open_runtime(loaded) as runtime,
            server.serving(create_app(runtime, spans), listener, limits.drain_seconds),
            server.handling_hangups(lambda: reload(Cause("signal"))),
            control.answering(requests, lambda asker: reload(Cause.command(asker))),
        ):
            logs.info("serving", host=host, port=port, agents=list(loaded.policies))
            # What start-up made is here to stay, and few of a request's objects outlive it.
            gc.freeze()
            gc.set_threshold(20_000)
            await stop.wait()
            logs.info("stopping")
            runtime.workers.stop()  # Or a job could begin a send with no time left to finish it.
        logs.info("stopped")

    # The port comes first: a second copy started by mistake must not migrate the ledger.
    with (
        _listen(host, port) as listener,
        clear_errors(),
        tracing.spans_if_asked_for(loaded.proxy()) as spans,
    ):
        server.run(run(listener))


async def _reload(
    runtime: "Runtime", path: Path, cause: "Cause", limits: "StopLimits", port: int
) -> "Reloaded":
    from gateway.app.runtime import config_warnings
    from gateway.config import load_config
    from gateway.domain.errors import Unavailable
    from gateway.support import logs
    from gateway.support.control import Reloaded
    from gateway.support.tomlfile import FileError

    try:
        # A long list takes seconds to read.
        await runtime.reload(await asyncio.to_thread(load_config, path), cause)
    except (FileError, Unavailable) as error:
        logs.warning("reload_failed", error=str(error), running="the config from before")
        return Reloaded(port, refusal=str(error))
    except Exception:
        logs.exception("reload_failed", running="the config from before")
        return Reloaded(port, refusal="it failed unexpectedly; its log has the cause")
    config = runtime.context.config
    limits.allow_for(config)
    logs.info("reloaded", agents=list(config.policies))
    return Reloaded(port, warnings=config_warnings(config))


def demo(
    exit_after: Annotated[
        bool, typer.Option("--exit", help="Approve the held refund through its link, and stop.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
) -> None:
    """See it work on a built-in fake Stripe.

    Needs no account, config or network.
    """
    import logging

    from gateway.support import logs
    from gateway.tools.demo.stage import DemoFailed
    from gateway.tools.demo.story import run_demo
    from gateway.web import server

    logs.write_to_stderr(logging.WARNING)
    try:
        server.run(run_demo(_listen("127.0.0.1", port), approve_and_exit=exit_after))
    except DemoFailed as error:
        fail(str(error))


@naming_processors
def sandbox(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="0 takes any free port.")
    ] = SANDBOX_PORT,
    processor: Annotated[
        KindChoice, typer.Option(case_sensitive=False, help="Which one to fake.")
    ] = DEFAULT_KIND,
    webhook_url: Annotated[
        str | None,
        value_option("--webhook-url", "URL", "Post its webhooks to a local gateway's /hooks/NAME."),
    ] = None,
) -> None:
    """Run a fake {brands}, with a few payments to refund, and a shop with their orders."""
    from gateway.cli.sandboxes import serving
    from gateway.config import values
    from gateway.sandbox.webhooks import require_loopback
    from gateway.web import server

    if webhook_url is not None:
        webhook_url = read_option("--webhook-url", values.BareUrl, webhook_url)
        try:
            require_loopback(webhook_url)
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--webhook-url") from None

    async def run() -> None:
        await serving.serve(processor, port, webhook_url, server.stop_requested())

    try:
        server.run(run())
    except OSError as error:
        fail(_cannot_listen("127.0.0.1", port, error))


def _listen(host: str, port: int) -> socket.socket:
    from gateway.web import server

    try:
        return server.listen(host, port)
    except (OSError, TypeError, UnicodeError) as error:
        fail(_cannot_listen(host, port, error))


def _cannot_listen(host: str, port: int, error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        reason = "it is in use; stop what is using it, or choose another with --port"
    else:
        reason = f"{error}; check the host and the port"
    return f"cannot listen on {host} port {port}: {reason}"
