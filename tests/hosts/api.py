"""An outside API on a loopback port, which logs what reaches it."""

import json
import threading
import time
from http.server import ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.support.handlers import QuietHandler


class Seen(NamedTuple):
    at_s: float
    method: str
    target: str
    headers: object
    body: bytes


def page(number):
    """Content that is new on every page, as that of a real listing is."""
    return json.dumps(
        {"page": number, "rows": [{"region": f"R{number}-{row}", "value": number * 7} for row in range(3)]}
    )


class Api(ThreadingHTTPServer):
    """Answers from `script`, each a status or a status with headers, and after that with pages."""

    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.seen, self.script = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def gaps_s(self):
        return [later.at_s - earlier.at_s for earlier, later in zip(self.seen, self.seen[1:], strict=False)]


class _Handler(QuietHandler):
    def _body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self):
        self.server.seen.append(Seen(time.monotonic(), self.command, self.path, self.headers, self._body()))
        scripted = self.server.script.pop(0) if self.server.script else 200
        status, headers = (scripted, {}) if isinstance(scripted, int) else scripted
        number = int(parse_qs(urlsplit(self.path).query).get("page", [len(self.server.seen)])[0])
        content = (page(number) if status == 200 else json.dumps({"error": f"Refused with {status}"})).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer
