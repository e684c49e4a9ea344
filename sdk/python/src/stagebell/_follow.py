"""A run's server-sent events, through reconnects."""

import json
from collections.abc import AsyncGenerator, Iterator

from ._api import BREAKS, Api, Outage, path_of
from ._errors import Error, Unavailable
from ._runs import ENDINGS, Event


class _Parser:
    """Only a line feed ends a line here: `iter_lines` would also cut JSON at U+2028 and its like."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> Iterator[Event]:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0], self._partial = b"".join([*self._partial, lines[0]]), []
        self._partial.append(rest)
        for line in lines:
            if line:
                name, _, value = line.partition(b": ")
                self._fields[name] = value
                continue
            fields, self._fields = self._fields, {}
            if b"data" in fields:
                raw = json.loads(fields[b"data"].decode())
                kind, id = fields.get(b"event", b"message").decode(), fields.get(b"id", b"").decode()
                yield Event(kind, raw.get("run", ""), raw.get("call", ""), raw.get("text", ""), id, raw)


async def follow(api: Api, run: str, after: str) -> AsyncGenerator[list[Event], None]:
    """Gives the events that have come together, until the run has ended."""
    outage, over = Outage(api), False
    speakers: set[tuple[str, str]] = set()
    while True:
        try:
            request = api.request("GET", path_of(run, "events"), {"Last-Event-ID": after} if after else None)
            async with api.open(request) as (reply, body):
                if reply.status_code == 204:
                    return
                if not reply.headers.get("Content-Type", "").startswith("text/event-stream"):
                    raise Error(f"the reply of {api.url} is not Stagebell's: it is no stream of events")
                parser = _Parser()
                async for chunk in body:
                    outage.end()
                    events = []
                    for event in parser.feed(chunk):
                        if event.type in ("token", "reset"):
                            speakers.add((event.run, event.call))
                        elif event.id and event.run == run:
                            over = event.type in ENDINGS
                            if event.type == "started":  # again, as after a restore: no earlier text counts
                                events += [Event("reset", *speaker, "", "", {}) for speaker in speakers]
                                speakers.clear()
                        after = event.id or after
                        events.append(event)
                    if events:
                        yield events
            if over:
                return
            raise Unavailable("the stream has ended before its run")  # as a proxy may end it
        except BREAKS as cause:
            await outage.sit_out(cause)


class Text:
    """What a run's calls have written, in the order in which they began to."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[str, str], list[str]] = {}

    def take(self, event: Event) -> None:
        if event.type == "token":
            self._pieces.setdefault((event.run, event.call), []).append(event.text)
        elif event.type == "reset":
            self._pieces[event.run, event.call] = [event.text]

    def __str__(self) -> str:
        for pieces in self._pieces.values():
            pieces[:] = ["".join(pieces)]
        return "".join(pieces[0] for pieces in self._pieces.values())
