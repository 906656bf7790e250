from starlette.routing import BaseRoute, Route

from gateway.app.runtime import Runtime
from gateway.web.proxy.square.surface import SquareSurface


def square_routes(runtime: Runtime) -> list[BaseRoute]:
    return [Route("/square/{rest:path}", SquareSurface(runtime))]
