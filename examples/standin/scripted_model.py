"""A model server whose replies a function gives, so that an example runs with no key.

It speaks as much of OpenAI's Chat Completions as a model agent needs, on loopback.
"""

import json
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Reply:
    """What the model says, and the tools that it calls. Any other status than 200 makes the text an error."""

    text: str = ""
    calls: dict[str, dict[str, Any]] = field(default_factory=dict)  # arguments, by tool
    status: int = 200
    code: str = ""  # of an error
    pace: float = 0  # seconds before each word


def chunks(reply: Reply, prompt_bytes: int) -> Iterator[dict[str, Any]]:
    words = re.findall(r"\s*\S+", reply.text)
    for word in words:
        time.sleep(reply.pace)
        yield {"choices": [{"index": 0, "delta": {"content": word}}]}
    for index, (name, arguments) in enumerate(reply.calls.items()):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": index, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        yield {"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}
    yield {
        "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.calls else "stop"}],
        "usage": {"prompt_tokens": prompt_bytes // 4, "completion_tokens": len(words) + 20 * len(reply.calls)},
    }


def serve(script: Callable[[dict[str, Any]], Reply]) -> None:
    """Gives each request's JSON to the script. The port is the program's argument; with none, it is a free one."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = script(json.loads(body))
            self.send_response(reply.status)
            self.send_header("Content-Type", "text/event-stream" if reply.status == 200 else "application/json")
            self.end_headers()
            if reply.status != 200:
                self.wfile.write(json.dumps({"error": {"message": reply.text, "code": reply.code}}).encode())
                return
            for chunk in chunks(reply, len(body)):
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0), Handler)
    print(f"ready at http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
