"""The ceiling: uvicorn decoding a step and answering, with nothing behind it."""

from typing import Any

import msgspec

from brakeline import wire

_decode = msgspec.json.Decoder(wire.StepRequest).decode


async def application(scope: Any, receive: Any, send: Any) -> None:
    _decode((await receive())["body"])
    body = msgspec.json.encode(wire.Reply(verdict="allow"))
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
