"""Endpoints with nothing behind them."""

import sys
from pathlib import Path
from typing import Any

import msgspec

from brakeline import wire
from tests.support.processes import ROOT, Process, clean_env, free_port, listening

_decode = msgspec.json.Decoder(wire.StepRequest).decode
_COMPLETION = (
    b'{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"gpt-4o-mini","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":"Hello"},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":11}}'
)


async def steps(scope: Any, receive: Any, send: Any) -> None:
    """The ceiling: uvicorn decoding a step and answering."""
    _decode((await receive())["body"])
    await _answer(send, msgspec.json.encode(wire.Reply(verdict="allow")))


async def _answer(send: Any, body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def model(scope: Any, receive: Any, send: Any) -> None:
    """A model provider that answers every chat completion at once."""
    await receive()
    await _answer(send, _COMPLETION)


class Bare(Process):
    """One of the applications above, served as Brakeline is."""

    def __init__(self, name: str, folder: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        options = ["--port", self.port, "--lifespan=off", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
        command = [sys.executable, "-m", "uvicorn", f"bench.bare:{name}", *options]
        super().__init__(command, folder / f"{name}.log", cwd=ROOT, env=clean_env(PYTHONPATH=ROOT / "sdk"))

    def ready(self) -> bool:
        return bool(listening(self.port))
