"""The console's one WebSocket: `/live/?region=ADDRESS&region=…`. The browser only listens."""

import asyncio
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from django.core.exceptions import TooManyFieldsSent
from django.urls import path

from console.live import regions
from console.live.hub import hub

MAX_REGIONS = 8
HEARTBEAT_S = 3


class Outbox:
    """Keeps only the newest message of each region, so a slow browser holds up nobody and fills no queue."""

    def __init__(self) -> None:
        self._waiting: dict[str, str] = {}
        self._filled = asyncio.Event()

    def __call__(self, address: str, message: str) -> None:
        self._waiting[address] = message
        self._filled.set()

    async def drain_into(self, send: Any) -> None:
        with suppress(OSError):
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_S):
                        await self._filled.wait()
                self._filled.clear()
                messages, self._waiting = list(self._waiting.values()), {}
                for text in messages or ["{}"]:
                    await send({"type": "websocket.send", "text": text})


def _addresses(query_string: bytes) -> list[str]:
    """The regions asked for, or none if any is unknown."""
    addresses = parse_qs(query_string.decode("latin-1")).get("region", [])
    with suppress(KeyError, TooManyFieldsSent):
        if len(addresses) <= MAX_REGIONS and all(map(regions.parse, addresses)):
            return addresses
    return []


async def watch(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    addresses = _addresses(scope["query_string"])
    if not addresses:
        await send({"type": "websocket.close"})
        return
    await send({"type": "websocket.accept"})
    outbox = Outbox()
    sender = asyncio.create_task(outbox.drain_into(send))
    try:
        hub.join(outbox, scope["user"], addresses)
        while (await receive())["type"] != "websocket.disconnect":
            pass
    finally:
        hub.leave(outbox)
        sender.cancel()


websocket_urlpatterns = [path("live/", watch)]  # type: ignore[arg-type]
