"""What a client raises."""

import json

from ._runs import Run


class Error(Exception):
    """The base of a client's errors."""

    status: int = 0
    """That of HTTP, or 0 if there was no reply."""


class Invalid(Error):
    """The request cannot be read, or is too large."""


class NotFound(Error):
    """There is no such run, machine or value."""


class Refused(Error):
    """The run does not take this, or the token may not do it."""


class Unavailable(Error):
    """The client's patience has run out. The request may still have taken effect."""

    id: str = ""
    """Makes it safe to send again: the `id` of a start or a fork, or the `request` of an answer."""


class RunFailed(Error):
    """A run has ended with no result: it has failed, or was cancelled."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        cause = f": {self.run.error.message}" if self.run.error else ""
        return f"run {self.run.id} has ended as {self.run.status}{cause}"


class TimedOut(Error, TimeoutError):
    """A run has not ended in the time that `result` was given. It goes on."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return f"run {self.run.id} is still {self.run.status} in state {self.run.state}"


_BY_CODE = {"invalid": Invalid, "not_found": NotFound, "refused": Refused, "unavailable": Unavailable}


def error_of(status: int, body: bytes) -> Error:
    try:
        problem = json.loads(body)
        error = _BY_CODE[problem["code"]](problem["detail"])
    except (ValueError, KeyError, TypeError):  # a proxy's, or another server's
        kind = Unavailable if status in (429, 502, 503, 504) else Error
        error = kind(f"the reply is not Stagebell's: {status} {body[:200]!r}")
    error.status = status
    return error
