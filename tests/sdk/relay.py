"""A gateway on loopback in front of a real server. It keeps what it was sent, and fails in the ways a test asks for."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def problem(status):
    return json.dumps({"title": "Busy", "status": status, "detail": "Try again."}).encode()


class Relay(ThreadingHTTPServer):
    """`mode` is "up", "down", "silent", "trickle", "deaf" (the reply is lost), or a status and a body."""

    request_queue_size = 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.console, self.url = server.http, f"http://127.0.0.1:{self.server_port}"
        self.mode, self.max_bytes, self.chunked = "up", 2**30, False
        self.bodies, self.heads, self.ended = [], [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    @property
    def checks(self):
        return [body for body in self.bodies if b'"check"' in body]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        relay, mode = self.server, self.server.mode
        body = self.rfile.read(int(self.headers["Content-Length"]))
        relay.bodies.append(body)
        relay.heads.append((self.path, self.headers))
        self.close_connection = True
        with suppress(OSError):
            if mode == "silent":
                relay.ended.wait()
            elif mode == "trickle":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not relay.ended.wait(0.05):
                    self.wfile.write(b"z")
            elif len(body) > relay.max_bytes:
                self._answer(413, b"<h1>Too large</h1>")
            elif isinstance(mode, tuple):
                self._answer(*mode)
            elif mode != "down":
                target = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
                headers = {"Authorization": self.headers["Authorization"]}
                response = relay.console.request(self.command, target, content=body, headers=headers)
                if mode == "up":
                    self._answer(response.status_code, response.content)

    do_GET = do_POST

    def _answer(self, status, body):
        self.close_connection = False
        self.send_response(status)
        self.send_header("Retry-After", "0")
        if self.server.chunked:
            self.send_header("Transfer-Encoding", "chunked")
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
