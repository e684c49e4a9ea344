"""What an agent's function gets, returns and raises."""

import asyncio
import base64
import hashlib
import json
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, overload

from ._values import encode, given, reader

T = TypeVar("T")

_FIELD_TYPES = {str: "string", bool: "bool", int: "int", float: "number", list: "list", dict: "map"}


@dataclass(frozen=True)
class Result:
    """A call's output, what expressions read as `data`, and the fields that it writes. A blob takes bytes."""

    output: str = ""
    data: Any = None
    set: Mapping[str, object] | None = None


class Failure(Exception):
    """Fails the attempt. Guards read `code` as error.code, and `final` forbids a retry."""

    def __init__(self, message: str, *, code: str = "", final: bool = False) -> None:
        super().__init__(message)
        self.code, self.final = code, final


class Rejected(Failure):
    """A person has rejected what `Call.approve` asked for."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"rejected: {reason}" if reason else "rejected", code="rejected", final=True)
        self.reason = reason


class Cancelled(BaseException):
    """The call was cancelled, or has timed out. `except Exception` does not catch it."""


class Suspended(BaseException):
    """Unwinds a function that has to wait for an answer."""


class Call:
    """One attempt at a call. A function gets it by having a parameter of this type.

    `ask`, `approve` and `call` end the function, and the call waits with no process. It then runs again from its
    start, perhaps on another worker, and they return what has come of them. They know a request by its content.
    """

    def __init__(self, line: Mapping[str, Any] | None = None, on_stream: Callable[[str], object] | None = None) -> None:
        """Makes a call from a line of the jsonl format. A test may leave out any of its keys."""
        line = line or {}
        self.run: str = line.get("run", "")
        self.state: str = line.get("state", "")
        self.key: str = line.get("key", "")
        """The same for every attempt: give it to any effect that must happen once."""
        self.undoes: str = line.get("undoes", "")
        """In a compensation, the `key` of the call that it undoes."""
        self.attempt: int = line.get("attempt", 1)
        self.input: str = line.get("input", "")
        self.objective: str = line.get("objective", "")
        self.context: dict[str, Any] = line.get("context") or {}
        """The present fields that are not private. A blob has the `path` of a file with its content."""
        self.requires: list[dict[str, Any]] = line.get("requires", [])
        self.refused: str = line.get("refused", "")
        kept = line.get("saved") or {}
        self.saved: dict[str, Any] = kept.get("saved", {})
        """JSON that is kept while the call waits, for work that is not to be done again."""

        self._on_stream = on_stream
        self._cancel = threading.Event()
        self._usage: dict[str, float] = {}
        self._outcomes: dict[str, Any] = kept.get("outcomes", {}) | line.get("outcomes", {})
        self._ahead = set(line.get("outcomes", ()))  # until the function has come to these, it repeats itself
        self._seen: Counter[str] = Counter()
        self._needs: dict[str, Any] = {}

    @property
    def cancelled(self) -> bool:
        return self._cancel.is_set()

    def sleep(self, seconds: float) -> None:
        """Blocks a plain function, and raises Cancelled as soon as the call is."""
        if _in_a_loop():
            raise TypeError("Call.sleep would stop all calls of an async function: use `await asyncio.sleep`")
        if self._cancel.wait(seconds):
            raise Cancelled

    def stream(self, text: str) -> None:
        """Shows text to whoever follows the run. It is no part of the output. Raises Cancelled if the call is."""
        if self.cancelled:
            raise Cancelled
        if text and self._on_stream and not self._ahead:
            self._on_stream(text)

    def spend(
        self, *, cost: float | Decimal = 0, requests: int = 0, input_tokens: int = 0, output_tokens: int = 0
    ) -> None:
        """Adds to what the history and budgets count, however the attempt ends."""
        spent = {"cost": float(cost), "requests": requests, "inputTokens": input_tokens, "outputTokens": output_tokens}
        encode(spent)  # or the call could not even report its failure
        if min(spent.values()) < 0:
            raise ValueError("a call cannot spend less than 0")
        self._usage = {name: self._usage.get(name, 0) + more for name, more in spent.items()}

    @overload
    def ask(self, text: str, *, values: Sequence[str] | None = None, submitter: bool = False) -> str: ...
    @overload
    def ask(self, text: str, type: type[T], *, submitter: bool = False) -> T: ...
    def ask(self, text: str, type: Any = str, *, values: Sequence[str] | None = None, submitter: bool = False) -> Any:
        """Asks a person for a value, perhaps one of `values`. With `submitter`, the run's submitter may answer too."""
        if type not in tuple(_FIELD_TYPES):  # it may have no hash
            raise TypeError(f"an answer is a str, bool, int, float, list, dict or one of `values`, and no {type!r}")
        if values is not None and (isinstance(values, str) or not all(isinstance(v, str) for v in values)):
            raise TypeError("values is a list of str")
        if not text:
            raise ValueError("the question has no text")
        need = given(ask=text, type="enum" if values else _FIELD_TYPES[type], values=values)
        return reader(type)(self._meet(need | {"from": "submitter" if submitter else "user"})["value"])

    def approve(self, tool: str, arguments: Mapping[str, object], text: str | None = None) -> dict[str, Any]:
        """Asks a person to approve. Returns the arguments to use, which may have been edited, or raises Rejected."""
        outcome = self._meet(given(tool=tool, arguments=arguments, ask=text))
        if not outcome.get("approved"):
            raise Rejected(outcome.get("reason", ""))
        return dict(outcome["value"])

    def call(self, name: str, input: object = None, *, arguments: Mapping[str, object] | None = None) -> Result:
        """Calls an agent or machine that the entry lists under `calls`. Raises a final Failure if that fails."""
        outcome = self._meet(given(call=name, input=input, arguments=arguments))
        return Result(outcome["value"] or "", outcome.get("data"))

    def _meet(self, need: dict[str, Any]) -> dict[str, Any]:
        # By its content, an answer can never reach another question, nor an approval other arguments.
        need = json.loads(encode(need))
        digest = hashlib.sha256(json.dumps(need, sort_keys=True).encode()).hexdigest()[:24]
        self._seen[digest] += 1
        id = f"{digest}-{self._seen[digest]}"
        if id not in self._outcomes:
            self._needs[id] = need
            raise Suspended
        self._ahead.discard(id)
        if error := self._outcomes[id].get("error"):
            raise Failure(error["message"], code=error.get("code", ""), final=True)
        return dict(json.loads(encode(self._outcomes[id])))  # a copy, since the function may change it

    def _ending(self, returned: object, raised: BaseException | None) -> dict[str, Any]:
        """Returns the keys of the call's last line."""
        if self._needs:  # also if the function has caught Suspended, or a task group has wrapped it
            end = {"needs": self._needs, "saved": {"saved": self.saved, "outcomes": self._outcomes}}
        else:
            end = _result(returned, self.requires) if raised is None else _error(raised)
        return end | given(usage=self._usage or None)


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _result(returned: object, writable: list[dict[str, Any]]) -> dict[str, Any]:
    if isinstance(returned, Result):
        fields = dict(returned.set or {})
        for name, value in fields.items():
            if isinstance(value, bytes):
                if not any(field["name"] == name and field.get("type") == "blob" for field in writable):
                    raise TypeError(f"{name} is set to bytes, and is no blob that the state lets this call write")
                fields[name] = {"base64": base64.b64encode(value).decode()}
        return {"output": returned.output, "data": returned.data, "set": fields or None}
    if returned is None or isinstance(returned, str):
        return {"output": returned or ""}
    return {"output": returned, "data": returned}


def _error(raised: BaseException) -> dict[str, Any]:
    while isinstance(raised, BaseExceptionGroup):
        raised = raised.exceptions[0]
    failure = raised if isinstance(raised, Failure) else Failure(_account(raised))
    message = str(failure).encode(errors="backslashreplace").decode()
    return {"error": {"message": message, "code": str(failure.code), "final": bool(failure.final)}}


def _account(raised: BaseException) -> str:
    """Names an exception, and the last line of the function's own file that it has passed through."""
    text = f"{type(raised).__name__}: {raised}".removesuffix(": ")
    package = Path(__file__).parent
    frames = [f for f in traceback.extract_tb(raised.__traceback__) if Path(f.filename).parent != package]
    if not frames:
        return text
    last = [f for f in frames if f.filename == frames[0].filename][-1]
    return f"{text} (in {last.name}, {Path(last.filename).name}:{last.lineno})"
