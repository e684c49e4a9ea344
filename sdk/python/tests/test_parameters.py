from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, NotRequired, TypedDict

import pydantic
import pytest

from stagebell import Call, Failure, agent
from stagebell._agent import Parameters
from stagebell._call import Suspended
from stagebell._values import encode


class Size(Enum):
    SMALL = "s"


class Address(TypedDict):
    town: str
    floor: NotRequired[int]


@dataclass
class Box:
    size: Size
    inside: list[Box] = field(default_factory=list)


def ship(
    count: int,
    box: Box | None = None,
    to: Address | None = None,
    speed: Literal["slow", 1] = "slow",
    on: date | None = None,
    prices: dict[str, Decimal] | None = None,
) -> None: ...


def bind(function: Callable[..., Any], input: str) -> dict[str, Any]:
    return Parameters(agent(function)).bind(Call({"input": input}))


def test_values_go_there_and_back() -> None:
    arguments = {
        "count": 2**63 - 1,
        "box": Box(Size.SMALL, [Box(Size.SMALL)]),
        "to": {"town": "Łódź"},
        "speed": 1,
        "on": date(2026, 3, 31),
        "prices": {"tea": Decimal("0.10")},
    }
    assert bind(ship, encode(arguments).decode()) == arguments
    assert repr(bind(ship, '\ufeff{"count": 2.0, "box": null}\r\n')) == "{'count': 2, 'box': None}"


@pytest.mark.parametrize(
    ("input", "message"),
    [
        ("", "input lacks count"),
        ("two", "`input: str`"),
        ("[2]", "input must be an object, and is a list"),
        ({"count": True}, "input.count must be a whole number, and is a bool"),
        ({"count": 1.5}, "input.count must be a whole number"),
        ({"count": 1, "sped": 1}, "input has sped, but ship takes count, box"),
        ({"count": 1, "speed": True}, "input.speed must be one of 'slow', 1"),
        ({"count": 1, "box": {"size": "s", "inside": [{}]}}, "input.box.inside[0] lacks size"),
        ({"count": 1, "to": {"floor": 2}}, "input.to lacks town"),
        ({"count": 1, "on": "31.3.2026"}, "input.on must be a date"),
        ({"count": 1, "prices": {"tea": "NaN"}}, "input.prices.tea must be a decimal"),
    ],
)
def test_a_misfit_is_final_and_says_where(input: object, message: str) -> None:
    with pytest.raises(Failure) as failure:
        bind(ship, input if isinstance(input, str) else json.dumps(input))
    assert message in str(failure.value)
    assert failure.value.final


def book(
    rooms: set[int] | None = None,
    names: frozenset[str] = frozenset(),
    any: set[Any] | None = None,
    at: time | None = None,
    stay: timedelta | None = None,
    spot: tuple[str, int] | None = None,
    sizes: tuple[Size, ...] = (),
) -> None: ...


@pytest.mark.parametrize(
    ("name", "value", "sent"),
    [
        ("rooms", {100, 9, -1}, "[-1,9,100]"),
        ("names", frozenset("dcbae"), '["a","b","c","d","e"]'),
        ("any", {None, "a", 2.5}, '[2.5,"a",null]'),
        ("at", time(14, 30, tzinfo=UTC), '"14:30:00+00:00"'),
        ("stay", timedelta(minutes=1, seconds=40), '"100s"'),
        ("stay", timedelta(), '"0s"'),
        ("stay", -timedelta(microseconds=10), '"-0.00001s"'),
        ("stay", timedelta.max, '"86399999999999.999999s"'),
        ("spot", ("A", 7), '["A",7]'),
        ("sizes", (Size.SMALL, Size.SMALL), '["s","s"]'),
    ],
)
def test_sets_tuples_and_times_go_there_and_back(name: str, value: object, sent: str) -> None:
    assert encode(value).decode() == sent
    read = bind(book, f'{{"{name}": {sent}}}')[name]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    "written", ["1d1h30m", "25h30m0s", "1530m", "91800000ms", "P1DT1H30M", "PT25.5H", 91800, 91800.0]
)
def test_a_duration_is_read_as_others_write_it(written: object) -> None:
    assert bind(book, json.dumps({"stay": written})) == {"stay": timedelta(days=1, minutes=90)}


@pytest.mark.parametrize(
    ("input", "message"),
    [
        *(({"stay": bad}, "input.stay must be a duration") for bad in ("", "P", "P1M", "1h30", "soon", True, 10**30)),
        ({"at": "noon"}, "input.at must be a time of day"),
        ({"rooms": [1, "2"]}, "input.rooms[1] must be a whole number"),
        ({"any": [[1]]}, "input.any has items that no set can hold"),
        ({"spot": ["A"]}, "input.spot must have 2 items, and has 1"),
    ],
)
def test_a_set_tuple_or_time_that_does_not_fit_is_named(input: object, message: str) -> None:
    with pytest.raises(Failure) as failure:
        bind(book, json.dumps(input))
    assert message in str(failure.value)


class Guest(pydantic.BaseModel):
    age: int = pydantic.Field(alias="Age", ge=0)


def test_a_pydantic_model_checks_itself() -> None:
    def greet(input: list[Guest]) -> None: ...

    assert bind(greet, encode([Guest(Age=7)]).decode()) == {"input": [Guest(Age=7)]}
    with pytest.raises(Failure, match=r"input\[0\] is no Guest \(Age: .* 0\)"):
        bind(greet, '[{"Age": -1}]')


def test_input_is_the_whole_input() -> None:
    def text(input: str) -> None: ...
    def numbers(input: list[int]) -> None: ...

    assert bind(text, ' "quoted" ') == {"input": ' "quoted" '}
    assert bind(numbers, "[1, 2]") == {"input": [1, 2]}


def test_a_function_that_cannot_be_served_is_refused_before_any_call() -> None:
    def generator() -> Iterator[str]:
        yield ""

    def rest(*words: str) -> None: ...
    def odd(input: complex) -> None: ...

    for function, why in ((generator, "Call.stream"), (rest, "words"), (odd, "complex")):
        with pytest.raises(TypeError, match=why):
            bind(function, "")


def test_an_agent_is_still_a_function() -> None:
    @agent
    def shout(input: str, call: Call) -> str:
        call.stream(input)
        return input.upper()

    streamed: list[str] = []
    assert (shout("hey", Call(on_stream=streamed.append)), streamed) == ("HEY", ["hey"])


def test_an_approval_does_not_cover_other_arguments() -> None:
    first = Call()
    with pytest.raises(Suspended):
        first.approve("pay", {"cents": 1})
    (id,) = first._ending(None, None)["needs"]
    again = Call({"outcomes": {id: {"approved": True, "value": {"cents": 1}}}})
    with pytest.raises(Suspended):
        again.approve("pay", {"cents": 1000})
    assert again.approve("pay", {"cents": 1}) == {"cents": 1}
    with pytest.raises(Suspended):
        again.approve("pay", {"cents": 1})


def test_a_decimal_keeps_every_digit() -> None:
    def pay(sum: Decimal, rate: float) -> None: ...

    digits = "12345678901234567.89"
    arguments = bind(pay, f'{{"sum": {digits}, "rate": {digits}}}')
    assert arguments == {"sum": Decimal(digits), "rate": float(digits)}
    assert type(arguments["rate"]) is float


def test_a_cost_may_be_a_decimal() -> None:
    call = Call()
    call.spend(cost=Decimal("0.25"))
    call.spend(cost=0.5)
    assert json.loads(encode(call._ending(None, None)))["usage"]["cost"] == 0.75


def test_a_wrong_use_of_a_call_is_named() -> None:
    call: Any = Call()

    async def nap() -> None:
        call.sleep(0)

    mistakes: list[tuple[str, Callable[[], object]]] = [
        ("asyncio.sleep", lambda: asyncio.run(nap())),
        ("one of `values`", lambda: call.ask("Which?", ["a", "b"])),
        ("a list of str", lambda: call.ask("Which?", values=[1, 2])),
        ("a list of str", lambda: call.ask("Which?", values="ab")),
        ("no text", lambda: call.ask("")),
        ("less than 0", lambda: call.spend(cost=-1)),
    ]
    for hint, mistake in mistakes:
        with pytest.raises((TypeError, ValueError), match=hint):
            mistake()
