"""Requests to the HTTP API, and how they are sent again."""

import json
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import httpx

from ._errors import Error, Invalid, Unavailable, error_of
from ._wire import Exchange, Wire

# A reply is awaited for longer than a wait, plus the 15 s for which the server looks for a leader.
LONGEST_HOLD = 25.0
_TIMEOUTS = httpx.Timeout(60.0, connect=5.0).as_dict()

# What may pass. Any other error of httpx is the request's own.
BREAKS = (Unavailable, httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)

_log = logging.getLogger("stagebell")


def path_of(run: str, *more: str) -> str:
    for name in (run, *more):
        if not isinstance(name, str):
            raise TypeError(f"a run's id or a field's name is a str, such as run.id, and no {type(name).__name__}")
        if not name.strip("."):  # it would name another path
            raise Invalid(f"{name!r} names no run or field")
    return "/runs/" + "/".join(quote(name, safe="") for name in (run, *more))


class Api:
    def __init__(self, wire: Wire, url: str, token: str | None, patience: float) -> None:
        base = httpx.URL(url.strip())
        if base.scheme not in ("http", "https") or not base.host or base.userinfo:
            raise ValueError("the URL must be like http://127.0.0.1:4280, with no user or password")
        if base.path.rstrip("/") == "/v1":
            base = base.copy_with(path="/")
        self.wire, self.url, self.patience = wire, str(base).rstrip("/"), patience
        self.down = False
        """An outage has been logged, and no request has succeeded since."""
        self._headers = {}
        if not isinstance(token, str | None):
            raise TypeError(f"the token is a str, such as the text of its file, and no {type(token).__name__}")
        if token := (token or "").strip().removeprefix("\ufeff"):  # as a file has it
            if not (token.isascii() and token.isprintable()):  # which httpx would quote in its error
                raise ValueError("the token has characters that no token has")
            self._headers["Authorization"] = "Bearer " + token

    def request(self, method: str, path: str, headers: dict[str, str] | None = None, **more: Any) -> httpx.Request:
        headers = self._headers | (headers or {})
        return httpx.Request(method, f"{self.url}/v1{path}", headers=headers, extensions={"timeout": _TIMEOUTS}, **more)

    @asynccontextmanager
    async def open(self, request: httpx.Request) -> AsyncIterator[Exchange]:
        """Sends a request once, and raises what any reply but a success means."""
        async with self.wire.send(request) as (reply, body):
            if not reply.is_success:
                raise error_of(reply.status_code, b"".join([chunk async for chunk in body]))
            self.down = False
            yield reply, body

    async def content(self, build: Callable[[bool], httpx.Request], id: str = "", deadline: float = math.inf) -> bytes:
        """Sends a request until it has a whole reply. `build` is told whether the try is the first."""
        outage, first = Outage(self, id, deadline), True
        while True:
            try:
                async with self.open(build(first)) as (_, body):
                    return b"".join([chunk async for chunk in body])
            except BREAKS as cause:
                await outage.sit_out(cause)
                first = False

    async def json(
        self, build: Callable[[bool], httpx.Request], id: str = "", deadline: float = math.inf
    ) -> dict[str, Any]:
        content = await self.content(build, id, deadline)
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            raise Error(f"the reply of {self.url} is not Stagebell's: {content[:200]!r}") from None


class Outage:
    """Spaces out the tries of one request, up to a `deadline` on the monotonic clock."""

    def __init__(self, api: Api, id: str = "", deadline: float = math.inf) -> None:
        self._api, self._id, self._deadline = api, id, deadline
        self.end()

    def end(self) -> None:
        self._began: float | None = None
        self._pause = 0.05

    async def sit_out(self, cause: Exception) -> None:
        """Sleeps until the next try, or raises Unavailable."""
        api, now, why = self._api, time.monotonic(), str(cause) or type(cause).__name__
        if self._began is None:
            self._began = now
        if not api.down:
            api.down = True
            _log.warning("%s is unavailable, and is tried for up to %g s: %s", api.url, api.patience, why)
        left = min(self._began + api.patience, self._deadline) - now
        if left <= 0:
            again = f"; the request may have taken effect, so repeat it with the id {self._id}" if self._id else ""
            error = Unavailable(f"{api.url} is unavailable: {why}{again}")
            error.id, error.status = self._id, cause.status if isinstance(cause, Error) else 0
            raise error from cause
        await api.wire.sleep(min(self._pause * random.uniform(0.5, 1.5), left))
        self._pause = min(2 * self._pause, 1.0)
