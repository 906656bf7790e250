"""Probes for a supervisor or load balancer."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from gateway.app.runtime import Runtime
from gateway.services import health


def health_routes(runtime: Runtime) -> list[Route]:
    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(_: Request) -> Response:
        found = health.check(runtime.context, runtime.heartbeat)
        if found.is_ready:
            lines = ["ready", *(f"degraded: {one}" for one in found.problems)]
        else:
            lines = [f"not ready: {one}" for one in found.problems]
        # A stalled job is only named. Requests are still judged safely, and turning them away
        # would not mend it: most jobs stall for a cause that every replica shares.
        stalls = runtime.workers.stalls().items()
        lines += (f"stalled: the job `{name}` {stall}" for name, stall in stalls if stall)
        return PlainTextResponse(
            "".join(f"{line}\n" for line in lines), 200 if found.is_ready else 503
        )

    return [Route("/healthz", alive), Route("/readyz", ready)]
