"""The program's side of `format: jsonl`."""

import asyncio
import functools
import inspect
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._agent import Agent, Parameters
from ._call import Call, Failure
from ._values import encode


def serve(*agents: Agent[..., Any]) -> None:
    """Answers a worker's calls until its input ends. Of several agents, the program's first argument names one.

    From here on, what the program or its children print goes to standard error, and their standard input is empty.
    """
    named = {one.name: one for one in agents}
    served = agents[0] if len(agents) == 1 else named.get("".join(sys.argv[1:2]))
    if served is None:
        sys.exit(f"{sys.argv[0]}: name an agent as the first argument: {', '.join(named)}")
    session = _Session(served)
    if inspect.iscoroutinefunction(served.function):
        asyncio.run(session.as_tasks())
    else:
        session.in_threads()


class _Session:
    def __init__(self, served: Agent[..., Any]) -> None:
        self._function, self._parameters = served.function, Parameters(served)
        self._open: dict[str, Call] = {}
        self._writing = threading.Lock()
        # Descriptors, not sys.stdout, are what C code and child processes use. No child inherits these copies.
        self._in, self._out = os.fdopen(os.dup(0), "rb", 1 << 16), os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def in_threads(self) -> None:
        def work(id: str, call: Call) -> None:
            try:
                returned = self._function(**self._parameters.bind(call))
            except BaseException as raised:  # SystemExit too, which would leave the call open for ever
                self._end(id, None, raised)
            else:
                self._end(id, returned, None)

        with ThreadPoolExecutor(sys.maxsize) as threads:  # the worker bounds the calls
            for id, call in self._lines():
                if call:
                    threads.submit(work, id, call)

    async def as_tasks(self) -> None:
        loop, read = asyncio.get_running_loop(), asyncio.Event()
        tasks: dict[str, asyncio.Task[None]] = {}

        async def work(id: str, call: Call) -> None:
            try:
                returned = await self._function(**self._parameters.bind(call))
            except BaseException as raised:
                self._end(id, None, raised)
            else:
                self._end(id, returned, None)
            finally:
                del tasks[id]

        def take(id: str, call: Call | None) -> None:
            if call:
                tasks[id] = loop.create_task(work(id, call))
            elif id in tasks:
                loop.call_soon(tasks[id].cancel)  # after its first step, or it would have no last line

        def hear() -> None:
            try:
                for id, call in self._lines():
                    loop.call_soon_threadsafe(take, id, call)
            finally:
                loop.call_soon_threadsafe(read.set)

        threading.Thread(target=hear, daemon=True).start()
        await read.wait()
        await asyncio.gather(*tasks.values())

    def _lines(self) -> Iterator[tuple[str, Call | None]]:
        """Gives each new call, and None for one that it has marked as cancelled."""
        for text in self._in:
            if text.isspace():
                continue
            try:
                line = json.loads(text)
                id = line["id"]
            except (ValueError, KeyError, TypeError):
                print(
                    f"{sys.argv[0]}: its input is no call: give its entry `format: jsonl`", file=sys.stderr, flush=True
                )
                os._exit(1)  # from any thread
            if not line.get("cancel"):
                self._open[id] = Call(line, functools.partial(self._stream, id))
                yield id, self._open[id]
            elif call := self._open.get(id):
                call._cancel.set()
                yield id, None

    def _stream(self, id: str, text: str) -> None:
        self._write(encode({"id": id, "stream": text}))

    def _end(self, id: str, returned: object, raised: BaseException | None) -> None:
        call = self._open.pop(id)
        try:
            line = encode({"id": id, **call._ending(returned, raised)})
        except Exception as error:
            call._needs.clear()
            raised = Failure(f"the result cannot be sent: {error}", code="invalid_output", final=True)
            line = encode({"id": id, **call._ending(None, raised)})
        self._write(line)
        if isinstance(raised, Exception) and not isinstance(raised, Failure):
            # In one piece, since other threads print too.
            sys.stderr.write(f"run {call.run}: " + "".join(traceback.format_exception(raised)))

    def _write(self, line: bytes) -> None:
        with self._writing:
            # The first line feed ends whatever was printed before the program was served.
            self._out.writelines((b"\n", line, b"\n"))
            self._out.flush()
