import asyncio
import ctypes
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from stagebell import Call, Cancelled, Failure, Result, agent, serve


@dataclass
class Line:
    cents: int
    count: int = 1


@agent
def price(lines: list[Line], discount: float = 0) -> dict[str, int]:
    return {"cents": round(sum(line.cents * line.count for line in lines) * (1 - discount))}


@agent
def noisy(input: str) -> str:
    forged = '{"output": "a result with no id ends a program"}'
    print(forged)
    os.write(1, b"no line feed")
    libc = ctypes.CDLL(None)
    libc.puts(forged.encode())
    libc.fflush(None)
    subprocess.run(["sh", "-c", 'cat; echo "$0"', forged], check=True)
    return f"{input} {os.getpid()}"


@agent
def fail(input: str, call: Call) -> object:
    call.spend(cost=0.25)
    match input:
        case "final":
            raise Failure("the card is declined", code="declined", final=True)
        case "once" if call.attempt == 1:
            raise Failure("not yet")
        case "bug":
            raise KeyError("\udcff")
        case "exit":
            sys.exit(3)
        case "nan":
            return {"means": [1.5, float("nan")]}
        case "bytes":
            return Result(set={"size": b"1"})
    return call.attempt


@agent
def speak(before: str, after: str, gate: str, call: Call, stumble: bool = False) -> str:
    """Streams, waits until the file `gate` is there, and streams the rest."""
    stumbles = stumble and call.attempt == 1
    call.stream("a false start" if stumbles else before)
    while not Path(gate).exists():
        call.sleep(0.01)
    if stumbles:
        raise Failure("stumbled")
    for letter in after:
        call.stream(letter)
    return "spoken"


@agent
def linger(input: str, call: Call) -> None:
    try:
        call.stream("begun")
        call.sleep(600)
    except Cancelled:
        Path(input).touch()
        raise


@agent
async def dawdle(input: str, call: Call) -> None:
    try:
        call.stream("begun")
        await asyncio.sleep(600)
    except asyncio.CancelledError:
        Path(input).touch()
        raise


@agent
def order(call: Call) -> dict[str, object]:
    call.saved["passes"] = call.saved.get("passes", 0) + 1
    call.stream("One moment. ")
    count = call.ask("How many?", int)
    call.stream("Thank you. ")
    quote = call.call("price", {"lines": [Line(250, count)]})
    charge = call.approve("charge", quote.data)
    call.stream("Done.")
    return {"charged": charge["cents"], "passes": call.saved["passes"]}


@agent
async def survey(call: Call) -> list[str]:
    async def rate() -> str:
        return call.ask("How was it?", values=["good", "bad"], submitter=True)

    async with asyncio.TaskGroup() as group:
        ratings = [group.create_task(rate()) for _ in range(2)]
    return [rating.result() for rating in ratings]


@agent
def measure(call: Call) -> Result:
    scan = call.context["scan"]
    content = Path(scan["path"]).read_bytes()
    return Result(data={"name": scan["name"]}, set={"size": len(content), "mirror": content[::-1]})


print("a banner with no line feed", end="", flush=True)
serve(price, noisy, fail, speak, linger, dawdle, order, survey, measure)
