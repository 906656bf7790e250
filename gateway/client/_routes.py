"""Makes one declared method into a blocking one on `Client`, and a coroutine on `AsyncClient`."""

import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property, wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from pydantic import TypeAdapter

from gateway.client import _plans, _requests
from gateway.client._requests import Effect

P = ParamSpec("P")
T = TypeVar("T")


class _Blocking(Protocol):
    _max_retries: int

    def _follow(self, plan: _plans.Plan[T]) -> T: ...


class _Awaiting(Protocol):
    _max_retries: int

    async def _follow(self, plan: _plans.Plan[T]) -> T: ...


class Route(Generic[P, T]):
    """The declaration's parameters are the request's fields, and its return type is the answer."""

    def __init__(
        self, method: str, path: str, effect: Effect, declared: Callable[Concatenate[Any, P], T]
    ) -> None:
        self.method, self.path, self.effect = method, path, effect
        self._signature = inspect.signature(declared)

        @wraps(declared)
        def blocking(client: _Blocking, /, *args: Any, **kwargs: Any) -> T:
            return client._follow(self._plan(client, args, kwargs))

        @wraps(declared)
        async def asynchronous(client: _Awaiting, /, *args: Any, **kwargs: Any) -> T:
            return await client._follow(self._plan(client, args, kwargs))

        self._blocking, self._asynchronous = blocking, asynchronous

    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: object, owner: type) -> Any:
        is_async = inspect.iscoroutinefunction(getattr(owner, "_follow", None))
        function = self._asynchronous if is_async else self._blocking
        return function if client is None else MethodType(function, client)

    def _plan(
        self, client: _Blocking | _Awaiting, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _plans.Plan[T]:
        bound = self._signature.bind(client, *args, **kwargs)
        bound.apply_defaults()
        del bound.arguments["self"]
        request = _requests.build(self.method, self.path, self.effect, bound.arguments)
        return _plans.call(request, self._parse, client._max_retries)

    @cached_property
    def _parse(self) -> Callable[[Any], T]:
        if self._signature.return_annotation is None:
            return lambda _: None  # type: ignore[return-value]
        return TypeAdapter[T](self._signature.return_annotation).validate_python


class route:  # noqa: N801
    """A decorator. `effect` says what a lost answer leaves in doubt."""

    def __init__(self, method: str, path: str, effect: Effect = "reads") -> None:
        self._place = method, path, effect

    def __call__(self, declared: Callable[Concatenate[Any, P], T]) -> Route[P, T]:
        return Route(*self._place, declared)
