"""The gateway's own REST API, a superset of RefundKit's."""

from starlette.routing import BaseRoute, Route

from gateway.app.runtime import Runtime
from gateway.web.api.surface import ApiSurface


def api_routes(runtime: Runtime) -> list[BaseRoute]:
    return [Route("/api/{rest:path}", ApiSurface(runtime))]
