"""What the API says of runs. `raw` is always the whole JSON, with the keys that have no attribute."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
ENDINGS = ("completed", "failed", "cancelled")


@dataclass(frozen=True)
class RunError:
    """Why a run has failed. `code` is the callee's own word, or empty."""

    kind: str
    message: str
    code: str
    state: str


@dataclass(frozen=True)
class Question:
    """A field that a person is asked for. An approval has a `tool` and its `arguments`.

    `schema` is the JSON Schema, if any, that the answer or the arguments must fit. `value` is that of a field which may
    be corrected, unless it is large.
    """

    run: str
    visit: int
    field: str
    from_: Literal["user", "submitter"]
    type: str
    label: str
    values: list[str]
    optional: bool
    tool: str
    arguments: dict[str, Any]
    schema: Any
    value: Any


@dataclass(frozen=True)
class Summary:
    """A run as a list has it. Its `questions` are its own, not those of its descendants.

    `input` and `output` are None unless the list was asked for `texts`.
    """

    id: str
    machine: str
    status: Status
    state: str
    thread: str
    started: datetime
    error: RunError | None
    questions: list[Question]
    input: str | None
    output: str | None
    raw: dict[str, Any] = field(repr=False)

    @property
    def ended(self) -> bool:
        return self.status in ENDINGS

    @classmethod
    def _read(cls, raw: dict[str, Any], **more: Any) -> Self:
        e = raw.get("error")
        return cls(
            id=raw["id"],
            machine=raw["machine"],
            status=raw["status"],
            state=raw["state"],
            thread=raw.get("thread", ""),
            started=datetime.fromisoformat(raw["started"]),
            error=RunError(e["kind"], e["message"], e.get("code", ""), e.get("state", "")) if e else None,
            questions=[_question(w) for w in raw.get("waiting") or () if w["from"] in ("user", "submitter")],
            output=raw.get("output"),
            raw=raw,
            **more,
        )


@dataclass(frozen=True)
class Run(Summary):
    """A run as it stood at one reply. Its `questions` include those of its descendants."""

    input: str
    context: dict[str, Any]
    correctable: list[Question]
    """The optional fields of people that have a value, and that an answer to their `run` may replace."""
    watch: str
    """The path on the public port, if there is one, on which a browser follows the run."""


@dataclass(frozen=True)
class Event:
    """A line of a run's history, which has an `id`; or a `token`, `reset` or `tool` of a call."""

    type: str
    run: str
    call: str
    text: str
    id: str
    raw: dict[str, Any] = field(repr=False)


def read_summary(raw: dict[str, Any]) -> Summary:
    return Summary._read(raw, input=raw.get("input"))


def read_run(raw: dict[str, Any]) -> Run:
    return Run._read(
        raw,
        input=raw.get("input", ""),
        context=raw["context"] or {},
        correctable=[_question(w) for w in raw.get("correctable", ())],
        watch=raw.get("watch", ""),
    )


def _question(w: dict[str, Any]) -> Question:
    return Question(
        run=w["run"],
        visit=w["visit"],
        field=w.get("field", ""),
        from_=w["from"],
        type=w.get("type", ""),
        label=w.get("label", ""),
        values=w.get("values", []),
        optional=w.get("optional", False),
        tool=w.get("tool", ""),
        arguments=w.get("arguments", {}),
        schema=w.get("schema"),
        value=w.get("value"),
    )


def ends_a_wait(run: Run) -> bool:
    """The server's own rule: a question that may be left open counts once nothing else goes on."""
    asks = any(not q.optional or run.status == "waiting" for q in run.questions)
    return run.ended or (asks and not run.raw.get("undoing"))
