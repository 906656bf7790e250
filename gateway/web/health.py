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
        problems = reasons_not_ready(runtime.context, runtime.heartbeat)
        lines = [f"not ready: {one}" for one in problems] or ["ready"]
        # A stalled job is only named. Requests are still judged safely, and turning them away
        # would not mend it: most jobs stall for a cause that every replica shares.
        stalls = runtime.workers.stalls().items()
        lines += (f"stalled: the job `{name}` {stall}" for name, stall in stalls if stall)
        return PlainTextResponse("".join(f"{line}\n" for line in lines), 503 if problems else 200)

    return [Route("/healthz", alive), Route("/readyz", ready)]
