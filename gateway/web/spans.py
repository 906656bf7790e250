"""OpenTelemetry spans. It needs the `otel` extra, and is imported only if they are asked for.

Spans leave the merchant's hands more readily than logs do, so they hold only what is listed here:
never a URL, a header, a person's name or an exception's text.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import (
    SERVICE_NAME,
    SERVICE_VERSION,
    OTELResourceDetector,
    Resource,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode, TraceFlags
from starlette.types import Message, Scope, Send

from gateway.registry import PROCESSORS
from gateway.support import logs
from gateway.support.proxy import Proxy
from gateway.web.api.endpoints import ENDPOINTS

_NAME = "refund-gateway"
_EVENTS = frozenset(
    ("decision", "repeat", "refused", "approval", "rejection", "escalation", "override")
)
_FIELDS = (
    *("id", "agent", "kind", "verdict", "state", "amount", "currency", "processor", "rules"),
    *("operation", "code", "key_id"),
)
_ROUTES = (
    *(route for kind in PROCESSORS.values() for route in kind.surface.load().routes),
    *(one.path for one in ENDPOINTS),
)
# The parts of a path that a span may name. Any other is the caller's own text.
_ROUTE_WORDS = frozenset(
    word for route in _ROUTES for word in route.split("/")[1:] if "{" not in word
) | {"sse", "messages", "openapi.json"}
_MOST_WORDS = 5
# A stop has five seconds to spare, and a collector that is down must not use them up.
_FLUSH_SECONDS = 3


class Spans:
    def __init__(self, proxy: Proxy | None) -> None:
        # The config alone chooses a proxy, as it does for every other call.
        session = requests.Session()
        session.trust_env = False
        session.proxies = {"all": proxy.url_with_credentials} if proxy else {}
        ours = Resource.create({SERVICE_NAME: _NAME, SERVICE_VERSION: version(_NAME)})
        # Not the global provider, or libraries would add spans that quote their input.
        self._provider = TracerProvider(
            resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
        )
        exporter = OTLPSpanExporter(certificate_file=_authorities(), session=session)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer(_NAME)

    def close(self) -> None:
        flushing = threading.Thread(target=self._provider.shutdown, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)

    @contextmanager
    def around(
        self, scope: Scope, request: logs.Request, send: Send, *, is_sampled: bool
    ) -> Iterator[Send]:
        """Yields the `send` to answer by. The request's lines of the log now name this span."""
        method = scope["method"]
        span = self._tracer.start_span(
            method,
            _callers_context(request.ids, is_sampled),
            SpanKind.SERVER,
            {"http.request.method": method},
        )
        own = span.get_span_context()
        request.ids |= {"trace_id": f"{own.trace_id:032x}", "span_id": f"{own.span_id:016x}"}
        request.on_line = partial(self._note, span)

        async def watched_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                span.set_attribute("http.response.status_code", message["status"])
                if message["status"] >= 500:
                    span.set_status(StatusCode.ERROR)
            await send(message)

        try:
            yield watched_send
        except BaseException as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            if route := _route_of(scope):
                span.update_name(f"{method} {route}")
                span.set_attribute("http.route", route)
            span.set_attributes(_attributes(request.ids))
            span.end()

    def _note(self, span: Span, event: str, fields: Mapping[str, object]) -> None:
        if event not in _EVENTS:
            return
        attributes = {"refund_gateway.event": event, **_attributes(fields)}
        own = span.get_span_context()
        if span.is_recording():
            span.set_attributes(attributes)
        # MCP may name the caller's trace in the body, and over SSE it acts after it has answered.
        if not span.is_recording() or fields["span_id"] != f"{own.span_id:016x}":
            parent = _callers_context(fields, own.trace_flags.sampled)
            self._tracer.start_span(event, parent, attributes=attributes).end()


def _authorities() -> str | None:
    """OpenTelemetry's own variables, and then the one that the gateway's other calls go by."""
    names = ("OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "OTEL_EXPORTER_OTLP_CERTIFICATE")
    return next(filter(None, map(os.environ.get, (*names, "SSL_CERT_FILE"))), None)


def _callers_context(ids: Mapping[str, object], is_sampled: bool) -> Context:
    if "trace_id" not in ids:
        return Context()
    flags = TraceFlags(TraceFlags.SAMPLED if is_sampled else TraceFlags.DEFAULT)
    trace_id, span_id = (int(str(ids[name]), 16) for name in ("trace_id", "span_id"))
    caller = SpanContext(trace_id, span_id, is_remote=True, trace_flags=flags)
    return trace.set_span_in_context(trace.NonRecordingSpan(caller), Context())


def _attributes(fields: Mapping[str, object]) -> dict[str, int | str | list[str]]:
    def plain(value: object) -> int | str | list[str]:
        if isinstance(value, list | tuple):
            return [str(one) for one in value]
        return value if isinstance(value, int) else str(value)

    named = ((name, fields.get(name)) for name in _FIELDS)
    return {f"refund_gateway.{name}": plain(value) for name, value in named if value is not None}


def _route_of(scope: Scope) -> str | None:
    """As in `/approve/{token}` or `/v1/charges/{id}/refunds`."""
    if (route := scope.get("route")) is None:
        return None
    given = scope["path_params"]
    words = given.get("rest", "").split("/")[:_MOST_WORDS]
    rest = "/".join(word if word in _ROUTE_WORDS else "{id}" for word in words if word)
    pattern: str = route.path_format
    return pattern.replace("{version}", given.get("version", "")).replace("{rest}", rest)
