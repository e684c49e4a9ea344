import asyncio
import functools
import inspect
import io
import json
import math
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest
from rig import Server

import stagebell
from stagebell import AsyncClient, Client, File


def test_a_run_asks_and_is_answered(client: Client) -> None:
    run = client.start("notes", {"café": "\u2028🙂"}, context={"count": 2**63 - 1}, thread="t", wait=True)
    assert (run.status, run.ended, run.output, run.thread) == ("waiting", False, None, "t")
    assert (json.loads(run.input), run.context["count"]) == ({"café": "\u2028🙂"}, 2**63 - 1)
    (question,) = run.questions
    assert (question.field, question.label, question.from_) == ("note", "What is there to say?", "submitter")
    client.answer(run.id, {"note": "one"}, visit=question.visit, who="clerk", wait=True)
    with pytest.raises(stagebell.Refused, match="visit"):
        client.answer(run.id, {"note": "late"}, visit=question.visit)
    with pytest.raises(ValueError, match="no approval"):
        client.approve(question)
    assert client.answer(run.id, {"note": "enough"}, wait=True).ended
    assert client.result(run.id) == '["one"]'
    assert client.read(run.id) == client.read(run.id, "notes") == b'["one"]'


def test_a_wait_ends_on_time_and_a_cancel_ends_the_run(client: Client, tmp_path: Path) -> None:
    began = time.monotonic()
    run = client.start("linger", str(tmp_path / "stopped"), wait=0.2)
    assert run.status == client.wait(run.id, 0.1).status == "running"
    assert time.monotonic() - began >= 0.3
    assert client.cancel(run.id, wait=True).status == "cancelled"
    with pytest.raises(stagebell.RunFailed, match="cancelled"):
        client.result(run.id)


def test_a_wait_outlasts_its_requests(client: Client, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("stagebell._client.LONGEST_HOLD", 0.02)
    with ThreadPoolExecutor() as other:
        other.submit(lambda: (time.sleep(0.3), (tmp_path / "gate").touch()))  # type: ignore[func-returns-value]
        assert client.start("speak", {"before": "", "after": "", "gate": f"{tmp_path}/gate"}, wait=True).ended


def test_a_result_waits_for_others_to_answer(client: Client, plain: Client) -> None:
    run = client.start("notes", wait=True)
    with ThreadPoolExecutor() as other:
        other.submit(lambda: [plain.answer(run.id, {"note": note}, wait=True) for note in ("a", "b", "enough")])
        assert client.result(run.id) == '["a","b"]'


def test_a_result_gives_up_after_its_timeout_and_the_run_goes_on(client: Client, tmp_path: Path) -> None:
    asking, working = client.start("notes", wait=True), client.start("linger", str(tmp_path / "stopped"))
    for run, timeout, said in (
        (asking, 0.2, "waiting in state write"),
        (asking, 0, "waiting"),
        (working, 0.1, "running"),
    ):
        began = time.monotonic()
        with pytest.raises(TimeoutError, match=f"run {run.id} is still {said}") as late:
            client.result(run.id, timeout)
        assert time.monotonic() - began >= timeout
        assert isinstance(late.value, stagebell.TimedOut) and late.value.run.id == run.id
    client.cancel(working.id)
    for note in ("late", "enough"):
        client.answer(asking.id, {"note": note}, wait=True)
    assert client.result(asking.id, timeout=60) == '["late"]'


def test_a_timeout_ends_a_result_in_an_outage(connect: Callable[..., Client]) -> None:
    with socket.socket() as closed, pytest.raises(stagebell.Unavailable):
        closed.bind(("127.0.0.1", 0))  # and it does not listen
        connect(f"http://127.0.0.1:{closed.getsockname()[1]}", patience=math.inf).result("r", timeout=0.1)


def test_a_question_has_its_schema_and_a_run_what_may_be_corrected(plain: Client) -> None:
    run = plain.start("proof", wait=True)
    assert [(q.field, q.schema) for q in run.questions] == [("stamp", {"minimum": 1})]
    assert [(q.field, q.value, q.schema) for q in run.correctable] == [("shop", "Firebrick", None)]


def test_an_expression_reads_a_timedelta_and_a_list_finds_a_date(plain: Client) -> None:
    day = date(2026, 3, 31)
    run = plain.start("proof", context={"day": day, "span": timedelta(hours=1, milliseconds=500)}, wait=True)
    assert [found.id for found in plain.list(where={"day": day})] == [run.id]
    assert plain.answer(run.id, {"stamp": 1}, wait=True).output == "true"


def test_a_list_has_a_threads_texts(client: Client, monkeypatch: pytest.MonkeyPatch) -> None:
    thread, said = uuid.uuid4().hex, ["first", "long " * 10_000, "", "last"]
    for text in said:
        client.start("echo", text, thread=thread, wait=True)
    assert [(run.input, run.output) for run in client.list(thread=thread, texts=True)] == [(t, t) for t in said[::-1]]
    assert [(run.input, run.output) for run in client.list(thread=thread, limit=1)] == [(None, None)]
    monkeypatch.delattr(AsyncClient, "show")  # only a long text takes a request of its own
    assert [run.output for run in client.list(thread=thread, texts=True, limit=2)] == ["last", ""]


def test_errors_have_their_causes(client: Client) -> None:
    with pytest.raises(stagebell.NotFound, match="nowhere") as missing:
        client.start("nowhere")
    assert missing.value.status == 404
    with pytest.raises(stagebell.Refused, match="count"):
        client.start("notes", context={"count": "many"})
    run = client.start("echo", "one")
    assert client.start("echo", "one", id=run.id).id == run.id
    with pytest.raises(stagebell.Refused):
        client.start("echo", "two", id=run.id)
    with pytest.raises(stagebell.Invalid, match="larger than the limit"):
        client.start("echo", "x" * (9 << 20))
    with pytest.raises(stagebell.NotFound):
        next(client.events("nowhere"))
    for id in ("", "..", f"{run.id}/output", f"{run.id}?", f"x/../{run.id}"):
        with pytest.raises((stagebell.Invalid, stagebell.NotFound)):
            client.show(id)


def test_a_failed_run_is_retried_forked_and_purged(client: Client) -> None:
    run = client.start("booking", wait=True)
    assert (run.status, run.error and run.error.code) == ("failed", "declined")
    assert client.retry(run.id, context={"card": "good"}, wait=True).state == "confirm"
    with pytest.raises(stagebell.Refused):
        client.retry(run.id)
    with pytest.raises(stagebell.Refused):
        client.purge(run.id)
    assert client.answer(run.id, {"seat": "1A"}, wait=True).output == "good 1A"
    fork = client.fork(run.id, "confirm", files={"card": b"other"}, wait=True)
    assert client.answer(fork.id, {"seat": "2B"}, wait=True).output == "other 2B"
    client.purge(run.id)
    for gone in (client.show, client.purge):
        with pytest.raises(stagebell.NotFound):
            gone(run.id)


def test_a_cancel_may_leave_the_undoing_to_a_retry(client: Client) -> None:
    run = client.start("booking", context={"card": "good"}, wait=True)
    assert client.cancel(run.id, no_undo=True, wait=True).raw["error"]["uncompensated"] == ["pay"]
    assert not client.retry(run.id, undo=True, wait=True).raw.get("hasUncompensated")


def test_a_list_has_every_page(client: Client) -> None:
    topic = f"{uuid.uuid4()} a=b&c+é"
    ids = [client.start("notes", context={"topic": topic, "count": n % 2}).id for n in range(105)]
    since = datetime.now(UTC) - timedelta(hours=1)
    found = list(client.list(machine="notes", where={"topic": topic}, since=since, asking=True))
    assert sorted(run.id for run in found) == sorted(ids)
    assert found[0].questions[0].field == "note"
    assert found[0].started > since
    assert {run.id for run in client.list(where={"topic": topic, "count": 1})} == set(ids[1::2])
    assert not list(client.list(where={"topic": topic}, until=since))


def test_files_go_up_and_come_down(client: Client, tmp_path: Path) -> None:
    content, path = os.urandom(3 << 20), tmp_path / "Büro 1.pdf"
    path.write_bytes(content)
    run = client.start("notes", files={"scan": path, "count": b"7"}, wait=True)
    assert (run.context["scan"]["name"], run.context["scan"]["mediaType"]) == (path.name, "application/pdf")
    assert run.context["count"] == 7
    assert client.read(run.id, "scan") == b"".join(client.download(run.id, "scan")) == content
    assert client.answer(run.id, files={"note": io.BytesIO(b"enough")}, wait=True).ended
    assert client.start("weigh", files={"scan": File(b"abc", "a.txt")}, wait=True).output == "3 a.txt"
    assert client.read(client.start("weigh", files={"scan": path}, wait=True).id, "mirror") == content[::-1]


def test_a_file_that_could_go_wrong_is_refused(plain: Client) -> None:
    text: Any = __file__
    with pytest.raises(TypeError, match="give a Path"):
        plain.start("notes", files={"scan": text})
    pipe, end = os.pipe()
    os.close(end)
    with open(pipe, "rb") as stream, pytest.raises(ValueError, match="rewound"):
        plain.start("notes", files={"scan": stream})


def test_a_token_has_its_role(connect: Callable[..., Client], tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    keys = tmp_path / "keys"
    subprocess.run(["stagebell", "access", keys, "--submitter", "shop"], check=True, capture_output=True)
    server = Server(tmp_path, "--access", str(keys), "--offer", "notes")
    try:
        monkeypatch.setenv("STAGEBELL_URL", server.url + "/")
        with pytest.raises(stagebell.Refused) as refused:
            connect().start("notes")
        assert refused.value.status == 401
        monkeypatch.setenv("STAGEBELL_TOKEN", (keys / "submitter-shop.token").read_text())
        shop = connect()
        run = shop.answer(shop.start("notes", wait=True).id, {"note": "enough"})
        assert [event.type for event in shop.events(run.id)][-1] == "completed"
        with pytest.raises(stagebell.Refused):
            next(shop.list())
    finally:
        server.kill()


def test_many_waits_hold_up_no_request(server: Server, tmp_path: Path) -> None:
    async def main() -> None:
        async with AsyncClient(server.url) as client:
            run = await client.start("linger", str(tmp_path / "stopped"))
            waits = asyncio.gather(*(client.wait(run.id) for _ in range(150)))
            await asyncio.sleep(0)
            await asyncio.wait_for(client.cancel(run.id), 20)
            assert {ended.status for ended in await waits} == {"cancelled"}

    asyncio.run(main())


def test_the_plain_client_works_in_threads_and_beside_a_loop(plain: Client) -> None:
    def echo(n: int) -> str | None:
        run = plain.start("echo", n, wait=True)
        assert next(plain.events(run.id)).type == "started"
        return run.output

    async def in_a_notebook() -> str | None:
        return echo(7)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(echo, range(24))) == [str(n) for n in range(24)]
    assert asyncio.run(in_a_notebook()) == "7"


def test_both_clients_have_the_same_methods() -> None:
    assert [name for name in dir(Client) if name[0] != "_"] == [name for name in dir(AsyncClient) if name[0] != "_"]
    assert inspect.signature(Client) == inspect.signature(AsyncClient)


def test_a_wrong_argument_is_named(plain: Client, server: Server) -> None:
    loose: Any = plain
    run = plain.start("echo", "x")
    mistakes: dict[str, Callable[[], object]] = {
        "such as run.id, and no Run": lambda: loose.show(run),
        "seconds, and no timedelta": lambda: loose.start("echo", wait=timedelta(seconds=1)),
        "the field of each file": lambda: loose.start("notes", files=[Path(__file__)]),
        "context.scan: .* under `files`": lambda: plain.start("notes", context={"scan": Path(__file__)}),
        "the text of its file": lambda: type(loose)(server.url, token=Path("shop.token")),
    }
    for name in (name for name in dir(Client) if name[0] != "_"):
        mistakes[rf"^Client\.{name}\(\) got an unexpected keyword"] = functools.partial(getattr(plain, name), wrong=1)
    mistakes[r"^Client\.events\(\) missing 1 required"] = loose.events
    for hint, mistake in mistakes.items():
        with pytest.raises(TypeError, match=hint):
            mistake()


def test_the_url_may_end_in_the_version(server: Server) -> None:
    with Client(server.url + "/v1/") as client:
        assert client.start("echo", "x", wait=True).output == "x"
