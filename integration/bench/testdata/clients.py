"""Times one client on one job, checks each result, and prints the milliseconds for a run.

The arguments are the address, the client (bare, plain or async), the size of an input, the number of runs, how
many are in flight, and perhaps a file to upload in place of an input.
"""

import asyncio
import http.client
import json
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import stagebell

address, kind = sys.argv[1:3]
size, runs, at_once = map(int, sys.argv[3:6])
file = Path(sys.argv[6]) if sys.argv[6:] else None
text = secrets.token_urlsafe(size)[:size]
machine, input, files, want = ("copy", None, {"from": file}, str(size)) if file else ("pipeline", text, None, text)


def bare(n: int) -> None:
    """The standard library's HTTP, with no retry and no types."""
    connection = http.client.HTTPConnection(address)
    for _ in range(n):
        body, headers = json.dumps({"machine": machine, "input": input}).encode(), {}
        if file:
            part = b'--%s\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'
            edge = secrets.token_hex().encode()
            body = part % (edge, b"run", body) + part % (edge, b"from", file.read_bytes()) + b"--%s--" % edge
            headers = {"Content-Type": f"multipart/form-data; boundary={edge.decode()}"}
        connection.request("POST", "/v1/runs?wait=1m", body, headers)
        assert json.load(connection.getresponse())["output"] == want


def plain(n: int) -> None:
    for _ in range(n):
        assert client.start(machine, input, files=files, wait=True).output == want


async def tasks() -> None:
    async def task(n: int) -> None:
        for _ in range(n):
            assert (await async_client.start(machine, input, files=files, wait=True)).output == want

    await asyncio.gather(*(task(runs // at_once) for _ in range(at_once)))
    await async_client.close()


client, async_client = stagebell.Client("http://" + address), stagebell.AsyncClient("http://" + address)
began = time.perf_counter()
if kind == "async":
    asyncio.run(tasks())
else:
    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(bare if kind == "bare" else plain, [runs // at_once] * at_once))
print((time.perf_counter() - began) * 1000 / runs, end="")
