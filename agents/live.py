"""Tells open consoles that something changed. A lost message loses nothing: pages reload their state."""

import asyncio
import logging
from typing import Any

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from redis import RedisError

SESSIONS = "sessions"

logger = logging.getLogger(__name__)
_loop: asyncio.AbstractEventLoop | None = None


def attach(loop: asyncio.AbstractEventLoop) -> None:
    """Name the web server's loop: the in-memory channel layer works only there."""
    global _loop
    _loop = loop


def publish(group: str, message: dict[str, Any]) -> None:
    """Send to a group of the channel layer, from any thread."""
    if _loop and _loop.is_running():
        asyncio.run_coroutine_threadsafe(_send(group, message), _loop)
    else:
        async_to_sync(_send)(group, message)


def sessions_changed(session_ids: list[int], tenant_ids: list[int]) -> None:
    publish(SESSIONS, {"type": "sessions.changed", "sessions": session_ids, "tenants": tenant_ids})


async def _send(group: str, message: dict[str, Any]) -> None:
    layer = get_channel_layer()
    assert layer is not None
    try:
        await layer.group_send(group, message)
    except (RedisError, OSError) as error:
        logger.warning("A live update was not sent: %s", error)
