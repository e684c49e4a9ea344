"""The only code that differs between the plain client and the async one."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

import httpx

Exchange = tuple[httpx.Response, AsyncIterator[bytes]]


class Wire(Protocol):
    def send(self, request: httpx.Request) -> AbstractAsyncContextManager[Exchange]:
        """Gives the reply's head, and its body as that arrives."""

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class AsyncWire:
    def __init__(self) -> None:
        self._http = httpx.AsyncClient(limits=httpx.Limits())

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[Exchange]:
        reply = await self._http.send(request, stream=True)
        try:
            yield reply, reply.aiter_bytes()
        finally:
            await reply.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self._http.aclose()


class BlockingWire:
    """Blocks where the other would suspend, so coroutines that use it need no event loop."""

    def __init__(self) -> None:
        self._http = httpx.Client(limits=httpx.Limits())

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[Exchange]:
        async def body() -> AsyncIterator[bytes]:
            for chunk in reply.iter_bytes():
                yield chunk

        reply = self._http.send(request, stream=True)
        try:
            yield reply, body()
        finally:
            reply.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._http.close()
