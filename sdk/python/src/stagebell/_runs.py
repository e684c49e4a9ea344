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
    """A field that a person is asked for. An approval has a `tool` and its `arguments`."""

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


@dataclass(frozen=True)
class Summary:
    """A run as a list has it. Its `questions` are its own, not those of its descendants."""

    id: str
    machine: str
    status: Status
    state: str
    thread: str
    started: datetime
    error: RunError | None
    questions: list[Question]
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
            raw=raw,
            **more,
        )


@dataclass(frozen=True)
class Run(Summary):
    """A run as it stood at one reply. Its `questions` include those of its descendants."""

    input: str
    output: str | None
    context: dict[str, Any]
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
    return Summary._read(raw)


def read_run(raw: dict[str, Any]) -> Run:
    context = raw["context"] or {}
    return Run._read(raw, input=raw.get("input", ""), output=raw["output"], context=context, watch=raw.get("watch", ""))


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
    )


def ends_a_wait(run: Run) -> bool:
    """The server's own rule: a question that may be left open counts once nothing else goes on."""
    asks = any(not q.optional or run.status == "waiting" for q in run.questions)
    return run.ended or (asks and not run.raw.get("undoing"))
