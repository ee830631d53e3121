"""Loopback stand-ins for what alerts are sent to."""

import email
import email.policy
import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Event, Thread
from types import SimpleNamespace


class _Serving:
    daemon_threads = True

    def __enter__(self):
        self.received = []
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        body, hook = self.rfile.read(int(self.headers["Content-Length"])), self.server
        seen = SimpleNamespace(at=time.time(), path=self.path, headers=self.headers, body=body, json=json.loads(body))
        status = hook.status
        hook.received.append(seen)
        hook.answering.wait(60)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(hook.reply)))
            self.send_header("Location", f"{hook.url}/elsewhere")
            self.end_headers()
            self.wfile.write(hook.reply)

    def log_message(self, *_):
        pass


class Hook(_Serving, ThreadingHTTPServer):
    """Takes JSON posts. It answers with `status` and `reply`, once `answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.reply, self.answering = 200, b"ok", Event()
        self.answering.set()

    def alerts(self, rule):
        return [each for each in self.received if each.json.get("alert", {}).get("rule") == rule]


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if reply := self.server.replies.get(line[:4].upper()):
                self.wfile.write(reply + b"\r\n")
                continue
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


class Mailbox(_Serving, ThreadingTCPServer):
    """`replies` maps a command, such as `b"RCPT"`, to its answer."""

    def __init__(self, replies=()):
        self.replies = dict(replies)
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.port = self.server_address[1]
