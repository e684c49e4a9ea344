"""A real `stagebell serve`, from the PATH, and a proxy that breaks its connections."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    def __init__(self, folder: Path, *flags: str) -> None:
        self.folder, self._flags, self.address = folder, flags, "127.0.0.1:0"
        self.start()

    @property
    def url(self) -> str:
        return "http://" + self.address

    def start(self) -> None:
        log = self.folder / "log"
        command = ["stagebell", "serve", str(Path(__file__).parent / "mesh"), "--data", str(self.folder / "data")]
        command += ["--listen", "127.0.0.1:0", "--http", self.address, "--lease", "2s", *self._flags]
        path = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]  # the agents' python3 is this one
        with log.open("w") as out:
            self._process = subprocess.Popen(command, stdout=out, stderr=out, env=os.environ | {"PATH": path})
        until(lambda: re.search(r"\bready\b", log.read_text()) or self._process.poll() is not None)
        assert self._process.poll() is None, log.read_text()
        self.address = re.findall(r"http://([\d.:]+)", log.read_text())[0]

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Proxy:
    """Passes on each piece of a reply as `tamper` returns it. After a piece that it has changed, it hangs up."""

    def __init__(self, address: str) -> None:
        host, port = address.split(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.tamper: Callable[[bytes], bytes] = lambda piece: piece
        self.tampered = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def spoil(self, times: int, instead: bytes = b"") -> None:
        """The next replies are lost, after the server has done what was asked."""
        end = self.tampered + times
        self.tamper = lambda piece: instead if self.tampered < end else piece

    def close(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near: socket.socket) -> None:
        with near, socket.create_connection(self._target) as far:
            replies = threading.Thread(target=self._carry, args=(far, near, True), daemon=True)
            replies.start()
            self._carry(near, far, False)
            replies.join()

    def _carry(self, source: socket.socket, sink: socket.socket, replies: bool) -> None:
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 16):
                passed = self.tamper(piece) if replies else piece
                self.tampered += passed != piece
                sink.sendall(passed)
                if passed != piece:
                    break
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
