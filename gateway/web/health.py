"""Probes for a supervisor or load balancer."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from gateway.app.runtime import Runtime
from gateway.services.health import reasons_not_ready


def health_routes(runtime: Runtime) -> list[Route]:
    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(_: Request) -> Response:
        if problems := await reasons_not_ready(runtime.context):
            return PlainTextResponse("".join(f"not ready: {one}\n" for one in problems), 503)
        return PlainTextResponse("ready\n")

    return [Route("/healthz", alive), Route("/readyz", ready)]
