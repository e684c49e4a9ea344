"""How a call's input becomes a function's arguments."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from ._call import Call, Failure
from ._values import Misfit, decode, members, reader

P = ParamSpec("P")
R = TypeVar("R")


class Agent(Generic[P, R]):
    """A function that `serve` can give calls to. It can still be called as it is."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function, self.name = function, function.__name__
        functools.update_wrapper(self, function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{self.name} is a generator: stream with Call.stream, and return the result")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


def agent(function: Callable[P, R]) -> Agent[P, R]:
    """Makes an agent of a typed function, plain or async.

    A parameter of the type Call gets the call. One named `input` gets the whole input: as it is for a str, and else
    read as JSON. Any other gets that key of the input, which is then a JSON object.

    A str that it returns is the output, a Result is taken as it is, and any other value is both output and data.
    """
    return Agent(function)


class Parameters:
    """Those of one agent. They are read when it is served, by when all the types that they name are defined."""

    def __init__(self, served: Agent[..., Any]) -> None:
        self._agent = served.name
        hints = typing.get_type_hints(served.function)
        parameters = inspect.signature(served.function).parameters
        for p in parameters.values():
            if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
                raise TypeError(f"{served.name} cannot be given its parameter {p.name} by name")
        self._calls = [name for name in parameters if hints.get(name) is Call]
        self._text = "input" in parameters and hints.get("input", str) in (str, str | None)
        self._keys = {name: reader(hints.get(name, Any)) for name in parameters if name not in self._calls}
        self._whole = self._keys.pop("input", None)
        required = [name for name in self._keys if parameters[name].default is inspect.Parameter.empty]
        self._members = members(self._keys, required)

    def bind(self, call: Call) -> dict[str, Any]:
        """Raises a final Failure if the input does not fit."""
        arguments: dict[str, Any] = dict.fromkeys(self._calls, call)
        try:
            value = self._decode(call.input) if self._keys or (self._whole and not self._text) else {}
            if self._whole:
                arguments["input"] = call.input if self._text else self._whole(value)
            if self._keys:
                arguments |= self._members(value)
                if not self._whole and (unknown := sorted(value.keys() - self._keys.keys())):
                    raise Misfit(f"has {', '.join(unknown[:5])}, but {self._agent} takes {', '.join(self._keys)}")
        except Misfit as misfit:
            raise Failure(f"input{misfit.path} {misfit}", code="invalid_input", final=True) from None
        return arguments

    def _decode(self, text: str) -> Any:
        try:
            return decode(text.removeprefix("\ufeff").strip() or "{}")
        except ValueError as error:
            hint = f"for {self._agent} to take text, give it the parameter `input: str`"
            raise Misfit(f"is not JSON ({error}): {hint}") from None
