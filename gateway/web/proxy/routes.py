"""Where each processor's surface is served."""

from collections.abc import Iterator

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gateway.app.runtime import Runtime
from gateway.registry import PROCESSORS, ProcessorKind
from gateway.support.lazy import Lazy
from gateway.web.proxy.base import Surface


def surface_routes(runtime: Runtime) -> Iterator[Route]:
    configured = {processor.kind for processor in runtime.context.processors.values()}
    for name, kind in PROCESSORS.items():
        if kind.mount and name not in configured:
            yield Route(Surface.path(kind.mount), _Unloaded(runtime, kind))
        else:
            surface: Surface = kind.surface.load()(runtime)
            yield Route(surface.path(kind.mount), surface)


class _Unloaded:
    """The surface of a kind that the config lacks. It still refuses, and a reload may add one."""

    def __init__(self, runtime: Runtime, kind: ProcessorKind) -> None:
        self._surface = Lazy[Surface](lambda: kind.surface.load()(runtime))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        surface = await self._surface.get()
        await surface(scope, receive, send)
