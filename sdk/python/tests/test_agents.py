import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rig import Server, until

from stagebell import Client, RunFailed

AGENTS = str(Path(__file__).parent / "mesh" / "agents.py")


def attempts(client: Client, run: str) -> int:
    return sum(event.type == "delegate" for event in client.events(run))


def test_json_becomes_typed_arguments(plain: Client) -> None:
    run = plain.start("price", {"lines": [{"cents": 100, "count": 3}, {"cents": 100}], "discount": 0.5}, wait=True)
    assert run.output == '{"cents":200}'
    run = plain.start("price", {"lines": [{"cents": "100"}]}, wait=True)
    assert run.error and run.error.code == "invalid_input"
    assert "input.lines[0].cents must be a whole number, and is text" in run.error.message
    assert attempts(plain, run.id) == 1


def test_stray_output_and_a_child_that_reads_break_nothing(plain: Client) -> None:
    with ThreadPoolExecutor(8) as threads:
        outputs = [out.split() for out in threads.map(lambda n: plain.result(plain.start("noisy", n).id), range(16))]
    assert [out[0] for out in outputs] == [str(n) for n in range(16)]
    assert len({out[1] for out in outputs}) == 1  # one process has answered all


@pytest.mark.parametrize(
    ("input", "tries", "code", "message"),
    [
        ("final", 1, "declined", "the card is declined"),
        ("bug", 2, "", r"KeyError: .* \(in fail, agents.py:\d+\)"),
        ("exit", 2, "", "SystemExit: 3"),
        ("nan", 1, "invalid_output", r"the result cannot be sent: output.means\[1\]: "),
        ("bytes", 1, "invalid_output", "size is set to bytes, and is no blob"),
    ],
)
def test_errors(plain: Client, input: str, tries: int, code: str, message: str) -> None:
    with pytest.raises(RunFailed, match=message) as failed:
        plain.result(plain.start("fail", input).id)
    run = failed.value.run
    assert run.error and run.error.code == code
    assert attempts(plain, run.id) == tries
    assert run.raw["usage"] == {"cost": 0.25 * tries}


def test_a_traceback_is_in_the_workers_log(plain: Client, server: Server) -> None:
    run = plain.start("fail", "bug", wait=True)
    until(lambda: f"run {run.id}: Traceback" in (server.folder / "log").read_text())


def test_a_failure_is_retried(plain: Client) -> None:
    assert plain.start("fail", "once", wait=True).output == "2"


@pytest.mark.parametrize("name", ["linger", "dawdle"])
def test_a_cancel_stops_only_its_own_call(plain: Client, tmp_path: Path, name: str) -> None:
    runs = [plain.start(name, str(tmp_path / str(n))).id for n in range(2)]
    assert [next(plain.text(run)) for run in runs] == ["begun", "begun"]
    for n, run in enumerate(runs):
        assert not (tmp_path / str(n)).exists()
        plain.cancel(run)
        until((tmp_path / str(n)).exists)


@pytest.mark.parametrize("name", ["linger", "dawdle"])
def test_a_call_that_is_cancelled_at_once_has_a_last_line(tmp_path: Path, name: str) -> None:
    lines = [{"id": "a", "input": str(tmp_path / "stopped")}, {"id": "a", "cancel": True}, {"id": "b", "cancel": True}]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    out = subprocess.run([sys.executable, AGENTS, name], input=text, text=True, capture_output=True, timeout=60)
    assert out.returncode == 0
    assert json.loads(out.stdout.splitlines()[-1]).keys() == {"id", "error"}


@pytest.mark.parametrize(
    ("arguments", "hint"), [(["fial"], "price, noisy"), (["fail"], "jsonl"), (["survey"], "jsonl")]
)
def test_a_wrong_entry_is_named(arguments: list[str], hint: str) -> None:
    out = subprocess.run(
        [sys.executable, AGENTS, *arguments], input="text\n", text=True, capture_output=True, timeout=60
    )
    assert out.returncode == 1
    assert hint in out.stderr.splitlines()[-1]


def test_a_function_asks_calls_and_is_approved(client: Client) -> None:
    run = client.start("order", wait=True)
    (count,) = run.questions
    assert (count.label, count.type) == ("How many?", "int")
    (charge,) = client.answer(run.id, {count.field: 4}, wait=True).questions
    assert (charge.tool, charge.arguments) == ("charge", {"cents": 1000})
    assert client.approve(charge, {"cents": 900}, wait=True).output == '{"charged":900,"passes":4}'
    assert list(client.text(run.id))[-1] == "One moment. Thank you. Done."


def test_a_rejection_is_a_final_error(client: Client) -> None:
    run = client.start("order", wait=True)
    run = client.answer(run.id, {run.questions[0].field: 1}, wait=True)
    error = client.reject(run.questions[0], "too dear", wait=True).error
    assert error and error.code == "rejected" and "too dear" in error.message


def test_tasks_ask_together(plain: Client) -> None:
    run = plain.start("survey", wait=True)
    assert [(q.values, q.from_) for q in run.questions] == 2 * [(["good", "bad"], "submitter")]
    run = plain.answer(run.id, {run.questions[0].field: "good", run.questions[1].field: "bad"}, wait=True)
    assert sorted(json.loads(run.output or "")) == ["bad", "good"]
