"""Python's values as JSON, and JSON as the types that a function declares."""

import dataclasses
import json
import os
import sys
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal
from uuid import UUID

from ._durations import read_duration, write_duration

Reader = Callable[[Any], Any]


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json", by_alias=True)
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return write_duration(value)
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):  # in one order in every process, or a repeated start or question would differ
        return sorted(value, key=lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, _encoder.encode(v)))
    is_file = isinstance(value, bytes | bytearray | memoryview | os.PathLike)
    if isinstance(value, Sequence) and not is_file:
        return list(value)
    hint = ": a blob takes it under `files`, or as bytes in the `set` of a Result" if is_file else ""
    raise TypeError(f"a value of the type {type(value).__name__} cannot be sent as JSON{hint}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode(value: object) -> bytes:
    """Its error begins with the place of what is no JSON."""
    try:
        return _encoder.encode(value).encode()
    except (TypeError, ValueError) as error:
        if not (place := _culprit(value).removeprefix(".")):
            raise
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}: {error}") from None


def as_text(value: object) -> str:
    """Returns JSON, but without the quotes of what is sent as a string."""
    text = encode(value).decode()
    return str(json.loads(text)) if text.startswith('"') else text


def _culprit(value: Any, depth: int = 8) -> str:
    """Returns the path to the first part that cannot be encoded. The depth ends a circle."""
    if dataclasses.is_dataclass(value):
        value = _plain(value)
    steps: Iterable[tuple[str, Any]] = ()
    if isinstance(value, Mapping):
        steps = ((f".{key}", part) for key, part in value.items())
    elif isinstance(value, list | tuple):
        steps = ((f"[{i}]", part) for i, part in enumerate(value))
    for step, part in steps if depth else ():
        try:
            _encoder.encode(part).encode()
        except (TypeError, ValueError):
            return step + _culprit(part, depth - 1)
    return ""


class _Rounded(float):
    """A number that was written with more digits than a float holds. A Decimal gets them all."""

    written: str

    def __str__(self) -> str:
        return self.written


def _number(text: str) -> float:
    if len(text) <= sys.float_info.dig or repr(float(text)) == text:
        return float(text)
    number = _Rounded(text)
    number.written = text
    return number


def decode(text: str) -> Any:
    return json.loads(text, parse_float=_number)


def given(**members: Any) -> dict[str, Any]:
    """Leaves out the members that are None."""
    return {name: value for name, value in members.items() if value is not None}


class Misfit(ValueError):
    """A value is not of its type. `path` leads to it."""

    path = ""


def _misfit(value: Any, wanted: str) -> Misfit:
    # It does not quote the value, which may be a hidden argument or a private field.
    kinds = {str: "text", int: "a number", float: "a number", bool: "a bool", list: "a list", dict: "an object"}
    return Misfit(f"must be {wanted}, and is {kinds.get(type(value), 'null')}")


def _exactly(kind: type, wanted: str) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is _Rounded:
            value = float(value)
        if type(value) is kind:
            return value
        if (kind is float and type(value) is int) or (kind is int and type(value) is float and value.is_integer()):
            return kind(value)
        raise _misfit(value, wanted)

    return read


def _parsed(parse: Reader, wanted: str) -> Reader:
    def read(value: Any) -> Any:
        try:
            return parse(str(value))
        except (ValueError, ArithmeticError):
            raise Misfit(f"must be {wanted}") from None

    return read


def _finite(text: str) -> Decimal:
    if not (number := Decimal(text)).is_finite():
        raise ValueError
    return number


_SIMPLE: dict[Any, Reader] = {
    Any: lambda value: value,
    object: lambda value: value,
    types.NoneType: _exactly(types.NoneType, "null"),
    str: _exactly(str, "text"),
    bool: _exactly(bool, "true or false"),
    int: _exactly(int, "a whole number"),
    float: _exactly(float, "a number"),
    list: _exactly(list, "a list"),
    dict: _exactly(dict, "an object"),
    date: _parsed(date.fromisoformat, "a date such as 2026-03-31"),
    datetime: _parsed(datetime.fromisoformat, "a time such as 2026-03-31T14:30:00Z"),
    time: _parsed(time.fromisoformat, "a time of day such as 14:30"),
    timedelta: _parsed(read_duration, "a duration such as 90s or 1h30m"),
    Decimal: _parsed(_finite, "a decimal number"),
    UUID: _parsed(UUID, "a UUID"),
}


def _at(step: str | int, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except Misfit as misfit:
        misfit.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + misfit.path
        raise


def _one_of(choices: Sequence[Any]) -> Reader:
    plain = [(c.value if isinstance(c, Enum) else c, c) for c in choices]

    def read(value: Any) -> Any:
        for written, choice in plain:
            if type(written) is type(value) and written == value:
                return choice
        raise Misfit("must be one of " + ", ".join(repr(written) for written, _ in plain))

    return read


def _any_of(readers: Sequence[Reader]) -> Reader:
    def read(value: Any) -> Any:
        misfits = []
        for one in readers:
            try:
                return one(value)
            except Misfit as misfit:
                misfits.append(misfit)
        raise max(misfits, key=lambda misfit: len(misfit.path))

    return read


def members(readers: Mapping[str, Reader], required: Sequence[str]) -> Reader:
    """Reads the keys of an object that have a reader, and passes over the others."""

    def read(value: Any) -> dict[str, Any]:
        present = _SIMPLE[dict](value)
        if missing := [name for name in required if name not in present]:
            raise Misfit("lacks " + ", ".join(missing))
        return {name: _at(name, one, present[name]) for name, one in readers.items() if name in present}

    return read


def _collection(kind: Callable[[list[Any]], Any], item: Reader) -> Reader:
    def read(value: Any) -> Any:
        items = [_at(i, item, v) for i, v in enumerate(_SIMPLE[list](value))]
        try:
            return kind(items)
        except TypeError:
            raise Misfit("has items that no set can hold") from None

    return read


def _row(readers: Sequence[Reader]) -> Reader:
    def read(value: Any) -> Any:
        if len(items := _SIMPLE[list](value)) != len(readers):
            raise Misfit(f"must have {len(readers)} items, and has {len(items)}")
        return tuple(_at(i, one, items[i]) for i, one in enumerate(readers))

    return read


_COLLECTIONS: dict[Any, Any] = {list: list, Sequence: list, tuple: tuple, set: set, Set: set, frozenset: frozenset}


def _model(kind: Any) -> Reader:
    def read(value: Any) -> Any:
        try:
            return kind.model_validate(value)
        except ValueError as error:
            faults = typing.cast(Any, error).errors()
            told = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults[:5])
            raise Misfit(f"is no {kind.__name__} ({told})") from None

    return read


def _record(kind: Any, begun: dict[Any, Reader]) -> Reader:
    """Reads a dataclass or a TypedDict, which may hold itself."""
    begun[kind] = lambda value: kind(**read(value))
    hints = typing.get_type_hints(kind)
    if typing.is_typeddict(kind):
        # __required_keys__ overlooks these marks if annotations are postponed.
        marks = {name: typing.get_origin(h) for name, h in typing.get_type_hints(kind, include_extras=True).items()}
        needed = {name for name in kind.__required_keys__ if marks[name] is not typing.NotRequired}
        required = [name for name in hints if name in needed or marks[name] is typing.Required]
    else:
        fields = [f for f in dataclasses.fields(kind) if f.init]
        hints = {f.name: hints[f.name] for f in fields}
        required = [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]
    read = members({name: reader(hint, begun) for name, hint in hints.items()}, required)
    return begun[kind]


def reader(hint: Any, begun: dict[Any, Reader] | None = None) -> Reader:
    """Returns what makes decoded JSON a value of a type, or raises Misfit."""
    begun = {} if begun is None else begun
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if known := _SIMPLE.get(hint) or begun.get(hint):
        return known
    if origin is Literal:
        return _one_of(args)
    if origin in (typing.Union, types.UnionType):
        return _any_of([reader(arg, begun) for arg in args])
    if origin is tuple and args and args[-1] is not ...:
        return _row([reader(arg, begun) for arg in args])
    if kind := _COLLECTIONS.get(origin or hint):
        return _collection(kind, reader(args[0] if args else Any, begun))
    if origin in (dict, Mapping) and args[:1] == (str,):
        item = reader(args[1], begun)
        return lambda value: {key: _at(key, item, v) for key, v in _SIMPLE[dict](value).items()}
    if isinstance(hint, typing.NewType):
        return reader(hint.__supertype__, begun)
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _one_of(list(hint))
    if hasattr(hint, "model_validate"):  # pydantic
        return _model(hint)
    if dataclasses.is_dataclass(hint) or typing.is_typeddict(hint):
        return _record(hint, begun)
    raise TypeError(f"{hint!r} cannot be read from JSON")
