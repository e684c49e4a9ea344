"""The page's backend. It keeps nothing. It has no login: put yours before /customers/NAME and /clerk."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tools import sql

import stagebell

client = stagebell.Client()


class Handler(BaseHTTPRequestHandler):
    def route(self) -> None:
        match self.command, *self.path.strip("/").split("/"):
            case "GET", "":
                self.reply(200, "text/html", Path(__file__).with_name("page.html").read_text("utf-8"))
            case "POST", "customers", name, id:  # the page chooses the id, so it can send a message again
                self.json(client.start("chat", self.body()["text"], id=id, thread=name).id)
            case "GET", "customers", name:
                runs = list(client.list(machine="chat", thread=name, texts=True, limit=20))
                self.json([{"id": r.id, "said": r.input, "status": r.status, "reply": r.output} for r in runs[::-1]])
            case "GET", "customers", name, id if client.show(id).thread == name:
                self.reply(200, "text/event-stream", "")
                for text in client.text(id):
                    self.wfile.write(f"data: {json.dumps(text)}\n\n".encode())
            case "GET", "clerk":
                runs_asking = client.list(machine="chat", asking=True)
                asked = [{"customer": run.thread, **vars(q)} for run in runs_asking for q in run.questions]
                self.json({"asked": asked, "mail": sql("SELECT text FROM mail ORDER BY rowid DESC LIMIT 20")})
            case "POST", "clerk", run, field if field.startswith("approval-"):
                self.json(client.answer(run, {field: self.body()}, who="clerk").status)
            case _:
                self.json("there is no such page", 404)

    def do_GET(self) -> None:
        try:
            self.route()
        except stagebell.Error as error:
            self.json(str(error), error.status or 503)
        except (ValueError, KeyError, TypeError):
            self.json("the request cannot be read", 400)
        except ConnectionError:
            pass  # the page has gone

    do_POST = do_GET

    def body(self) -> dict[str, object]:
        size = int(self.headers["Content-Length"])
        if self.headers.get_content_type() != "application/json" or not 0 < size < 65536:
            raise ValueError  # another site's page cannot send JSON
        return dict(json.loads(self.rfile.read(size)))

    def json(self, value: object, status: int = 200) -> None:
        self.reply(status, "application/json", json.dumps(value))

    def reply(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0), Handler)
print(f"ready at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
