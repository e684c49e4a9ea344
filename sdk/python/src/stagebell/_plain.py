"""The client for code with no event loop."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from ._client import AsyncClient
from ._wire import BlockingWire, Wire

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class _Blocking(AsyncClient):
    def _wire(self) -> Wire:
        return BlockingWire()


def _finish(work: Awaitable[T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        next(work.__await__())
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking wire has suspended")


def _renamed(method: F) -> F:
    """Returns a copy that Python calls a method of Client, as in the error for a wrong argument."""
    old = cast(FunctionType, method)
    new = FunctionType(old.__code__, old.__globals__, old.__name__, old.__defaults__, old.__closure__)
    new.__kwdefaults__, new.__annotations__ = old.__kwdefaults__, old.__annotations__
    new.__qualname__ = "Client." + old.__name__
    return cast(F, new)


def _plain(method: Callable[Concatenate[AsyncClient, P], Awaitable[T]]) -> Callable[Concatenate["Client", P], T]:
    method = _renamed(method)

    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self._blocking, *args, **kwargs))

    return call


def _plain_items(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    method = _renamed(method)

    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return _each(method(self._blocking, *args, **kwargs))  # a wrong argument is raised here, not at the first item

    return call


def _each(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield _finish(anext(items))
    except StopAsyncIteration:
        pass
    finally:
        _finish(items.aclose())


class Client:
    """Is like AsyncClient, but its methods block. Any number of threads may share one."""

    def __init__(self, url: str | None = None, *, token: str | None = None, patience: float = 30) -> None:
        self._blocking = _Blocking(url, token=token, patience=patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _plain(AsyncClient.close)
    start = _plain(AsyncClient.start)
    show = _plain(AsyncClient.show)
    wait = _plain(AsyncClient.wait)
    result = _plain(AsyncClient.result)
    answer = _plain(AsyncClient.answer)
    approve = _plain(AsyncClient.approve)
    reject = _plain(AsyncClient.reject)
    cancel = _plain(AsyncClient.cancel)
    retry = _plain(AsyncClient.retry)
    fork = _plain(AsyncClient.fork)
    purge = _plain(AsyncClient.purge)
    list = _plain_items(AsyncClient.list)
    read = _plain(AsyncClient.read)
    download = _plain_items(AsyncClient.download)
    events = _plain_items(AsyncClient.events)
    text = _plain_items(AsyncClient.text)
