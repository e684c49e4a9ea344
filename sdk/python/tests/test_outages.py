import itertools
import os
import random
from collections.abc import Callable
from pathlib import Path

import pytest
from rig import Proxy, Server

import stagebell
from stagebell import Client

Connect = Callable[..., Client]

BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 6\r\nConnection: close\r\n\r\n<html>"


@pytest.mark.parametrize("instead", [b"", BAD_GATEWAY], ids=["lost", "502"])
def test_a_request_whose_reply_is_lost_takes_effect_once(
    connect: Connect, proxy: Proxy, tmp_path: Path, instead: bytes
) -> None:
    client, scan = connect(proxy.url), tmp_path / "scan"
    scan.write_bytes(os.urandom(1 << 20))
    proxy.spoil(2, instead)
    run = client.start("notes", context={"topic": str(tmp_path)}, files={"scan": scan}, wait=True)
    proxy.spoil(2, instead)
    assert client.answer(run.id, {"note": "once"}, wait=True).context["notes"] == ["once"]
    proxy.spoil(1, instead)
    assert client.cancel(run.id, wait=True).status == "cancelled"
    proxy.spoil(1, instead)
    assert b"".join(client.download(run.id, "scan")) == scan.read_bytes()
    assert [found.id for found in client.list(where={"topic": str(tmp_path)})] == [run.id]
    assert proxy.tampered == 6


def test_a_repair_whose_reply_is_lost_takes_effect_once(connect: Connect, proxy: Proxy, plain: Client) -> None:
    client, run = connect(proxy.url), plain.start("booking", wait=True)
    replies = itertools.count()

    def lose_the_retrys(piece: bytes) -> bytes:
        if piece.startswith(b"HTTP/") and next(replies) == 1:  # the first shows the failure
            assert plain.wait(run.id).status == "failed"
            return b""
        return piece

    proxy.tamper = lose_the_retrys
    client.retry(run.id, wait=True)
    assert [event.type for event in plain.events(run.id)].count("repaired") == 1
    proxy.spoil(1)
    fork = client.fork(run.id, "pay", context={"card": "good"})
    assert [found.id for found in plain.list(machine="booking", since=run.started)] == [fork.id, run.id]
    proxy.spoil(1)
    client.purge(run.id)
    assert proxy.tampered == 3
    with pytest.raises(stagebell.NotFound):
        plain.show(run.id)


def test_a_start_that_is_in_doubt_names_its_run(connect: Connect, proxy: Proxy, plain: Client) -> None:
    proxy.spoil(1000)
    with pytest.raises(stagebell.Unavailable) as doubt:
        connect(proxy.url, patience=0.2).start("echo", "begun")
    assert doubt.value.id in str(doubt.value)
    assert plain.result(doubt.value.id) == "begun"


def test_an_outage_is_logged_once(connect: Connect, proxy: Proxy, caplog: pytest.LogCaptureFixture) -> None:
    client = connect(proxy.url, patience=0)
    for outages in (1, 2):
        proxy.spoil(3)
        for _ in range(3):
            with pytest.raises(stagebell.Unavailable):
                client.start("echo")
        client.start("echo")
        assert caplog.text.count("is unavailable") == outages


def test_a_download_that_breaks_off_is_an_error(connect: Connect, proxy: Proxy, plain: Client) -> None:
    content = bytes(1 << 20) + b"!"
    run, client = plain.start("notes", files={"scan": content}), connect(proxy.url)
    proxy.tamper = lambda piece: piece.removesuffix(b"!") if proxy.tampered < 2 else piece
    with pytest.raises(stagebell.Unavailable, match="broken off"):
        list(client.download(run.id, "scan"))
    assert client.read(run.id, "scan") == content


def test_text_is_withdrawn_when_an_attempt_fails(client: Client, tmp_path: Path) -> None:
    gate = tmp_path / "gate"
    run = client.start("speak", {"before": "a\u2028b\r\n", "after": "é\x85🙂", "gate": str(gate), "stumble": True})
    texts = client.text(run.id)
    assert next(texts) == "a false start"
    gate.touch()
    assert list(texts)[-1] == "a\u2028b\r\né\x85🙂"
    assert list(client.text(run.id))[-1] == "a\u2028b\r\né\x85🙂"


def test_streams_that_break_anywhere_lose_nothing(
    connect: Connect, proxy: Proxy, plain: Client, tmp_path: Path
) -> None:
    gate, chance = tmp_path / "gate", random.Random(1)
    run = plain.start("speak", {"before": "ab", "after": "é🙂" * 100, "gate": str(gate), "stumble": True})
    client = connect(proxy.url)
    texts = client.text(run.id)
    assert next(texts) == "a false start"

    def cut(times: int) -> None:
        end = proxy.tampered + times
        proxy.tamper = lambda p: p[: chance.randrange(len(p))] if proxy.tampered < end and b"data:" in p else p

    cut(4)
    gate.touch()
    assert list(texts)[-1] == "ab" + "é🙂" * 100
    cut(4)
    stored = [event for event in client.events(run.id) if event.id]
    assert proxy.tampered > 1
    assert stored == [event for event in plain.events(run.id) if event.id]
    assert not list(client.events(run.id, after=stored[-1].id))


def test_a_reader_outlasts_a_killed_server(connect: Connect, tmp_path: Path) -> None:
    server, gate = Server(tmp_path), tmp_path / "gate"
    try:
        client = connect(server.url)
        run = client.start("speak", {"before": "before ", "after": "after", "gate": str(gate)})
        texts = client.text(run.id)
        assert next(texts) == "before "
        server.kill()
        gate.touch()
        server.start()
        assert list(texts)[-1] == "before after"
        assert client.result(run.id) == "spoken"
    finally:
        server.kill()


def test_a_stream_that_begins_anew_drops_the_earlier_text(connect: Connect, tmp_path: Path) -> None:
    first, second, gate = tmp_path / "first", tmp_path / "second", tmp_path / "gate"
    first.mkdir()
    second.mkdir()
    server = Server(first)
    try:
        client = connect(server.url)
        client.start("speak", {"before": "old", "after": "", "gate": str(gate)}, id="r")
        texts = client.text("r")
        assert next(texts) == "old"
        server.kill()
        server.folder = second
        server.start()
        client.start("echo", "silent", id="r")
        assert list(texts) == [""]
    finally:
        server.kill()
