"""Django writes a whole request to disk before it looks at who sent it, so the size is bounded ahead of it."""

from typing import Any

from console.health import answer

MAX_BODY_MIB = 64


def limited(application: Any) -> Any:
    limit = MAX_BODY_MIB * 2**20

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        size = 0

        async def receive_within_limit() -> Any:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            return {"type": "http.disconnect"} if size > limit else message

        if declared <= limit:
            await application(scope, receive_within_limit, send)
        if max(declared, size) > limit:
            await answer(send, 413, f"A request may be {MAX_BODY_MIB} MiB at most.")

    return guard
