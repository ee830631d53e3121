"""OpenAI's, Anthropic's and Gemini's HTTP APIs on a loopback port, answering from a script.

    with MockProvider() as provider:
        provider.script(Turn(calls=[("search", {"query": "refunds"})]), Turn("Refunds take five days."))
        OpenAI(base_url=f"{provider.url}/v1", api_key="test")

`python -m tests.integrations.mock_provider PORT` serves `helpful` replies from a process of its own.
"""

import json
import sys
import threading
import zlib
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from itertools import chain, repeat
from uuid import uuid4

from tests.integrations import mock_shapes
from tests.support.handlers import QuietHandler


@dataclass
class Turn:
    """One reply. `input` includes the cached and written tokens, and `output` leaves out `thinking`."""

    text: str | list[str] = "Hello there."
    calls: list = field(default_factory=list)
    input: int = 1000
    cached: int = 0
    written: int = 0
    written_1h: int = 0
    output: int = 100
    thinking: int = 0
    running_totals: tuple = ()
    status: int = 200
    error: str = "The provider failed."
    headers: dict = field(default_factory=dict)
    overrides: dict = field(default_factory=dict)
    ending: str = "whole"  # Or, after the text, "stall" or "drop" the connection.
    gzip: bool = False
    newline: bytes = b"\n"

    @property
    def pieces(self):
        return [] if self.calls else [self.text] if isinstance(self.text, str) else self.text


def helpful(body):
    """Searches once if it has tools, and then answers."""
    last = (body.get("messages") or body.get("contents") or body["input"])[-1]
    if body.get("tools") and last.get("role") == "user" and "functionResponse" not in str(last):
        return Turn(calls=[("search", {"query": f"refund {uuid4()}"})])
    return Turn(["Refunds take five days.", *[" More."] * 49])


class MockProvider(ThreadingHTTPServer):
    """`requests` has the JSON bodies received, and `headers` their headers."""

    request_queue_size = 128

    def __init__(self, port=0, remember=True):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers, self.remember = [], [], remember
        self.closing, self.stalling = threading.Event(), threading.Event()
        self.script(Turn())

    def script(self, *turns):
        """The last one repeats. A function in the place of a turn gets the request's body."""
        self.turns = chain(turns, repeat(turns[-1]))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(QuietHandler):
    def do_GET(self):
        self._send_json(Turn(), {"object": "list", "data": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.server.remember:
            self.server.requests.append(body)
            self.server.headers.append(self.headers)
        turn = next(self.server.turns)
        turn = turn(body) if callable(turn) else turn
        whole, events = mock_shapes.for_path(self.path)
        if turn.status != 200:
            self._send_json(turn, {"error": {"type": "mock_error", "code": turn.status, "message": turn.error}})
        elif body.get("stream") or "streamGenerate" in self.path:
            self._send_events(turn, events(turn, body))
        elif turn.ending == "stall":
            self.server.closing.wait(60)
        else:
            self._send_json(turn, whole(turn, body) | turn.overrides)

    def _start(self, turn, headers):
        self.send_response(turn.status)
        for name, value in (headers | turn.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, turn, document):
        content = json.dumps(document).encode()
        self._start(turn, {"content-type": "application/json", "content-length": len(content)})
        self.wfile.write(content)

    def _send_events(self, turn, events):
        packer = zlib.compressobj(wbits=31)
        encoding = {"content-encoding": "gzip"} if turn.gzip else {}
        self._start(turn, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **encoding})
        for event in events:
            if event is mock_shapes.TEXT_ENDS:
                if turn.ending == "whole":
                    continue
                self.server.stalling.set()
                self.server.closing.wait(60 if turn.ending == "stall" else 0)
                self.close_connection = True
                return
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            data = data.replace(b"\n", turn.newline)
            if turn.gzip:
                data = packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)
            # In two parts, since nothing makes a network keep an event whole.
            self._send_chunk(data[:-1])
            self._send_chunk(data[-1:])
        if turn.gzip:
            self._send_chunk(packer.flush())
        self._send_chunk(b"")

    def _send_chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.flush()


if __name__ == "__main__":
    mock = MockProvider(int(sys.argv[1]), remember=False)
    mock.script(helpful)
    mock.serve_forever()
