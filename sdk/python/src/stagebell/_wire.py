"""The only code that differs between the plain client and the async one."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing
from typing import Generic, Protocol, TypeVar

import httpx

_MOST_IDLE = 100

T = TypeVar("T")
Exchange = tuple[httpx.Response, AsyncIterator[bytes]]


class Wire(Protocol):
    def send(self, request: httpx.Request) -> AbstractAsyncContextManager[Exchange]:
        """Gives the reply's head, and its body as that arrives."""

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class _Pool(Generic[T]):
    """Lends out transports of one connection each.

    That of httpx looks at all its connections for every request, and by default makes the 101st wait.
    """

    def __init__(self, make: Callable[..., T]) -> None:
        self._make = functools.partial(make, verify=httpx.create_ssl_context())
        self._idle: list[T] = []
        self._closed = False

    def take(self) -> T:
        if self._closed:
            raise RuntimeError("the client is closed")
        try:
            return self._idle.pop()
        except IndexError:
            return self._make()

    def keeps(self, transport: T) -> bool:
        """Takes one back, unless the caller is to close it."""
        if room := not self._closed and len(self._idle) < _MOST_IDLE:
            self._idle.append(transport)
        return room

    def close(self) -> list[T]:
        self._closed, idle, self._idle = True, self._idle, []
        return idle


class AsyncWire:
    def __init__(self) -> None:
        self._pool = _Pool(httpx.AsyncHTTPTransport)

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[Exchange]:
        transport = self._pool.take()
        try:
            async with aclosing(await transport.handle_async_request(request)) as reply:
                yield reply, reply.aiter_bytes()
        finally:
            if not self._pool.keeps(transport):
                await transport.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        for transport in self._pool.close():
            await transport.aclose()


class BlockingWire:
    """Blocks where the other would suspend, so coroutines that use it need no event loop."""

    def __init__(self) -> None:
        self._pool = _Pool(httpx.HTTPTransport)

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[Exchange]:
        transport = self._pool.take()
        try:
            with closing(transport.handle_request(request)) as reply:
                yield reply, _Chunks(reply.iter_bytes())
        finally:
            if not self._pool.keeps(transport):
                transport.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        for transport in self._pool.close():
            transport.close()


class _Chunks(AsyncIterator[bytes]):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    async def __anext__(self) -> bytes:
        for chunk in self._chunks:
            return chunk
        raise StopAsyncIteration
