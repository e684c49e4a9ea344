import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any, cast

import pytest
from rig import Proxy, Server

from stagebell import AsyncClient, Client


class Awaited:
    """Runs each method of an AsyncClient on a real event loop, so that one test serves both clients."""

    def __init__(self, client: AsyncClient, runner: asyncio.Runner) -> None:
        self._client, self._loop = client, runner.get_loop()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = getattr(self._client, name)(*args, **kwargs)
            return self._items(result) if inspect.isasyncgen(result) else self._loop.run_until_complete(result)

        return call

    def _items(self, items: Any) -> Iterator[Any]:
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield self._loop.run_until_complete(anext(items))


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    server = Server(tmp_path_factory.mktemp("server"))
    yield server
    server.kill()


@pytest.fixture
def proxy(server: Server) -> Iterator[Proxy]:
    with contextlib.closing(Proxy(server.address)) as proxy:
        yield proxy


@pytest.fixture(params=["plain", "async"])
def connect(request: pytest.FixtureRequest) -> Iterator[Callable[..., Client]]:
    with asyncio.Runner() as runner, contextlib.ExitStack() as clients:

        def connect(*args: Any, **kwargs: Any) -> Client:
            if request.param == "plain":
                return clients.enter_context(Client(*args, **kwargs))
            awaited = cast(Client, Awaited(AsyncClient(*args, **kwargs), runner))
            return clients.enter_context(contextlib.closing(awaited))

        yield connect


@pytest.fixture
def client(connect: Callable[..., Client], server: Server) -> Client:
    """Each of the two clients in turn."""
    return connect(server.url)


@pytest.fixture
def plain(server: Server) -> Iterator[Client]:
    with Client(server.url) as client:
        yield client
