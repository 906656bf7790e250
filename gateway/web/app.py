"""The routes, put together."""

from typing import TYPE_CHECKING

from starlette.middleware import Middleware
from starlette.responses import RedirectResponse
from starlette.routing import BaseRoute, Route, Router

from gateway.app.runtime import Runtime
from gateway.web.addresses import Addresses
from gateway.web.api import api_routes
from gateway.web.console import console_routes
from gateway.web.health import health_routes
from gateway.web.hooks.carrier import carrier_routes
from gateway.web.hooks.decisions import decision_routes
from gateway.web.hooks.processors import hook_routes
from gateway.web.hooks.slack import slack_routes
from gateway.web.mcp import mcp_routes
from gateway.web.mcp.discovery import discovery_routes
from gateway.web.metrics import metrics_routes
from gateway.web.pages.approval import ApprovalPage
from gateway.web.proxy.routes import surface_routes
from gateway.web.tracing import Tracing

if TYPE_CHECKING:
    from gateway.web.spans import Spans


def create_app(runtime: Runtime, spans: "Spans | None" = None) -> Router:
    routes: list[BaseRoute] = [
        *surface_routes(runtime),
        Route("/approve/{token:path}", ApprovalPage(runtime).handle, methods=["GET", "POST"]),
        Route("/", RedirectResponse(f"{runtime.context.config.settings.server.url}/console")),
        *api_routes(runtime),
        *mcp_routes(runtime),
        *discovery_routes(runtime),
        *console_routes(runtime),
        *decision_routes(runtime),
        *carrier_routes(runtime),
        *slack_routes(runtime),
        *hook_routes(runtime),
        *health_routes(runtime),
        *metrics_routes(runtime),
    ]
    middleware = [Middleware(Tracing, spans), Middleware(Addresses, runtime)]
    return Router(routes, redirect_slashes=False, middleware=middleware)
