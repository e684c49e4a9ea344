"""The client. The plain one runs these same methods on a wire that blocks."""

import math
import os
import secrets
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import ExitStack, aclosing
from datetime import datetime
from typing import Any, Literal, Self

import httpx

from ._api import BREAKS, LONGEST_HOLD, Api, Outage, path_of
from ._errors import NotFound, RunFailed, TimedOut, Unavailable
from ._files import Files, parts
from ._follow import Text, follow
from ._runs import Event, Question, Run, Status, Summary, ends_a_wait, read_run, read_summary
from ._values import as_text, encode, given
from ._wire import AsyncWire, Wire


class AsyncClient:
    """A client of `stagebell serve`, for one asyncio event loop.

    `url` and `token` default to STAGEBELL_URL and STAGEBELL_TOKEN, and the URL then to http://127.0.0.1:4280.
    A request that meets an outage is sent again for `patience` seconds, and takes effect once.

    A method's `wait` holds its result back until the run has ended or asks a person: True for as long as that
    takes, or a number of seconds, after which the result is the run as it stands.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None, patience: float = 30) -> None:
        url = url or os.environ.get("STAGEBELL_URL") or "http://127.0.0.1:4280"
        token = os.environ.get("STAGEBELL_TOKEN") if token is None else token
        self._api = Api(self._wire(), url, token, patience)

    def _wire(self) -> Wire:
        return AsyncWire()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connections. Runs go on."""
        await self._api.wire.close()

    async def start(
        self,
        machine: str,
        input: object = None,
        *,
        context: Mapping[str, object] | None = None,
        files: Files | None = None,
        id: str | None = None,
        thread: str | None = None,
        priority: Literal["low", "normal", "high"] | None = None,
        wait: bool | float = False,
    ) -> Run:
        """Starts a run. An input that is no text stands for its JSON. The same `id` is the same run."""
        id = id or _new_id()
        body = given(machine=machine, input=input, context=context, id=id, thread=thread, priority=priority)
        return await self._ask("/runs", wait, body, files, id)

    async def show(self, run: str) -> Run:
        """Returns a run as it stands."""
        return await self._ask(path_of(run), False)

    async def wait(self, run: str, timeout: float | None = None) -> Run:
        """Returns a run once it has ended or asks a person, or as it stands after `timeout` seconds."""
        return await self._ask(path_of(run), True if timeout is None else timeout)

    async def result(self, run: str, timeout: float | None = None) -> str:
        """Returns a run's output, once others have answered its questions.

        Raises RunFailed unless it completes, and TimedOut if it has not ended after `timeout` seconds.
        """
        now = await self._ask(path_of(run), True if timeout is None else timeout, to_the_end=True)
        if not now.ended:
            raise TimedOut(now)
        if now.status != "completed":
            raise RunFailed(now)
        if now.output is None and "outputBlob" in now.raw:
            raise ValueError(f"the output of run {run} is a blob, and no text: use read or download")
        return now.output or ""

    async def answer(
        self,
        run: str,
        context: Mapping[str, object] | None = None,
        *,
        files: Files | None = None,
        visit: int | None = None,
        request: str | None = None,
        who: str | None = None,
        wait: bool | float = False,
    ) -> Run:
        """Gives fields to a run, or to the descendant that asks for them. With a `visit`, any other refuses them."""
        request = request or _new_id()
        body = given(context=context, visit=visit, request=request, who=who)
        return await self._ask(path_of(run, "answer"), wait, body, files, request)

    async def approve(
        self,
        question: Question,
        arguments: Mapping[str, object] | None = None,
        *,
        who: str | None = None,
        wait: bool | float = False,
    ) -> Run:
        """Lets a tool run, perhaps with `arguments` in place of all the model's. Returns the run that has asked."""
        return await self._decide(question, given(verdict="approve", arguments=arguments), who, wait)

    async def reject(
        self, question: Question, reason: str | None = None, *, who: str | None = None, wait: bool | float = False
    ) -> Run:
        """Keeps a tool from running. Returns the run that has asked."""
        return await self._decide(question, given(verdict="reject", reason=reason), who, wait)

    async def cancel(self, run: str, *, no_undo: bool = False, wait: bool | float = False) -> Run:
        """Ends a run, and undoes its steps. With `no_undo` it undoes nothing more, also if it has begun to."""
        return await self._ask(path_of(run, "cancel"), wait, {"noUndo": no_undo})

    async def retry(
        self,
        run: str,
        *,
        context: Mapping[str, object] | None = None,
        files: Files | None = None,
        undo: bool = False,
        wait: bool | float = False,
    ) -> Run:
        """Takes a failed run on from where it failed. With `undo` it runs the failed compensations again instead."""
        now = await self.show(run)
        # It names the failure, or a request that is sent again could retry the next one too.
        body = given(context=context, undo=undo, failed=now.raw["updated"] if now.ended else None)
        return await self._ask(path_of(run, "retry"), wait, body, files)

    async def fork(
        self,
        run: str,
        at: str,
        *,
        context: Mapping[str, object] | None = None,
        files: Files | None = None,
        id: str | None = None,
        wait: bool | float = False,
    ) -> Run:
        """Returns a new run that begins where this one last waited in the state `at`. The same `id` is the same run."""
        id = id or _new_id()
        return await self._ask(path_of(run, "fork"), wait, given(at=at, context=context, id=id), files, id)

    async def purge(self, run: str) -> None:
        """Removes an ended run for good, with its descendants."""
        repeated = False

        def build(first: bool) -> httpx.Request:
            nonlocal repeated
            repeated = not first
            return self._api.request("DELETE", path_of(run))

        try:
            await self._api.content(build)
        except NotFound:
            if not repeated:  # else an earlier try may have done it
                raise

    async def list(
        self,
        *,
        machine: str | None = None,
        status: Status | None = None,
        state: str | None = None,
        thread: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        where: Mapping[str, object] | None = None,
        error: str | None = None,
        search: str | None = None,
        asking: bool = False,
        held: bool = False,
        uncompensated: bool = False,
        roots: bool = False,
        texts: bool = False,
        limit: int | None = None,
    ) -> AsyncGenerator[Summary, None]:
        """Gives the runs that pass all the filters, newest first, up to a `limit`. It asks for a page at a time.

        With `texts`, each has its `input` and `output`.
        """
        query = given(machine=machine, status=status, state=state, thread=thread, error=error, search=search)
        for name, when in given(since=since, until=until).items():
            query[name] = when.astimezone().isoformat() if isinstance(when, datetime) else when
        query["where"] = [f"{f}={as_text(v)}" for f, v in (where or {}).items()]
        query.update(asking=asking, held=held, uncompensated=uncompensated, roots=roots, texts=texts)
        left, size = math.inf if limit is None else limit, 100
        while left > 0:
            query["limit"] = min(left, size)
            page = await self._api.json(lambda _: self._api.request("GET", "/runs", params=query))
            for item in page["items"] or ():
                if texts:
                    item.setdefault("input", "")
                if item.get("omitted"):  # too long for a page
                    try:
                        whole = await self.show(item["id"])
                    except NotFound:  # purged since
                        continue
                    item |= {name: getattr(whole, name) for name in item["omitted"]}
                left -= 1
                yield read_summary(item)
            if not page.get("next"):
                return
            query["cursor"], size = page["next"], 1000

    async def read(self, run: str, field: str | None = None) -> bytes:
        """Returns a field, or else the output: a blob or a text as it is, and any other value as JSON."""
        return await self._api.content(lambda _: self._value(run, field))

    async def download(self, run: str, field: str | None = None) -> AsyncGenerator[bytes, None]:
        """Gives what `read` does, in pieces. Raises Unavailable if it breaks off, since the value may have changed."""
        outage, begun = Outage(self._api), False
        while True:
            try:
                async with self._api.open(self._value(run, field)) as (_, body):
                    async for chunk in body:
                        begun = True
                        yield chunk
                return
            except BREAKS as cause:
                if begun:
                    raise Unavailable(f"the download has broken off: {cause}") from cause
                await outage.sit_out(cause)

    async def events(self, run: str, *, after: str = "") -> AsyncGenerator[Event, None]:
        """Gives the events of a run and its descendants until it ends, from its start or `after` an event's id."""
        async with aclosing(follow(self._api, run, after)) as batches:
            async for batch in batches:
                for event in batch:
                    yield event

    async def text(self, run: str) -> AsyncGenerator[str, None]:
        """Gives all that a run's calls have streamed, each time that it changes. It may shrink."""
        text, last = Text(), ""
        async with aclosing(follow(self._api, run, "")) as batches:
            async for batch in batches:
                for event in batch:
                    text.take(event)
                if (now := str(text)) != last:
                    yield (last := now)

    def _value(self, run: str, field: str | None) -> httpx.Request:
        return self._api.request("GET", path_of(run, "output") if field is None else path_of(run, "fields", field))

    async def _decide(self, question: Question, verdict: object, who: str | None, wait: bool | float) -> Run:
        if question.type != "approval":
            raise ValueError(f"{question.field} is no approval: give it a value with answer")
        return await self.answer(question.run, {question.field: verdict}, who=who, wait=wait)

    async def _ask(
        self,
        path: str,
        wait: bool | float,
        body: object = None,
        files: Files | None = None,
        id: str = "",
        to_the_end: bool = False,
    ) -> Run:
        """Makes a request whose reply is a run, and goes on waiting for that: with `to_the_end`, past its questions."""
        if not isinstance(wait, int | float):
            raise TypeError(f"a wait is True or a number of seconds, and no {type(wait).__name__}")
        deadline = time.monotonic() + (math.inf if wait is True else wait)
        # Any other wait only holds back a reply that is needed anyway, so it does not cut the patience short.
        until, give_up = ("&until=ended", deadline) if to_the_end else ("", math.inf)

        def build(first: bool) -> httpx.Request:
            # A further try does not wait, so that its reply shows at once that the outage is over.
            hold = min(deadline - time.monotonic(), LONGEST_HOLD)
            target = f"{path}?wait={math.ceil(hold * 1000)}ms{until}" if first and hold > 0 else path
            return self._api.request("POST" if payload else "GET", target, **payload)

        with ExitStack() as opened:
            payload: dict[str, Any] = {}
            if files:
                payload["files"] = [("run", (None, encode(body))), *parts(files, opened)]
            elif body is not None:
                payload.update(content=encode(body), headers={"Content-Type": "application/json"})
            run = read_run(await self._api.json(build, id, give_up))
        path, payload = path_of(run.id), {}
        while not (run.ended if to_the_end else ends_a_wait(run)) and time.monotonic() < deadline:
            run = read_run(await self._api.json(build, id, give_up))
        return run


def _new_id() -> str:
    return secrets.token_hex(12)
