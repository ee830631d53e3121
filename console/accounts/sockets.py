"""Admits a WebSocket only from our own pages and a signed-in user, and closes it when that user's access changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.routing import URLRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.contrib import auth
from django.db import Error
from django.http import HttpRequest
from django.urls import re_path

from console.accounts.models import User
from console.accounts.revocation import ACCESS_CHANGED, Watcher


def _from_our_pages(scope: Any) -> bool:
    """The port counts: another program on this host is another site, though the browser sends it our cookie."""
    headers = {name: value.decode("latin-1").lower() for name, value in scope["headers"]}
    origin = headers.get(b"origin", "")
    with suppress(ValueError):
        return bool(origin) and (origin == settings.PUBLIC_URL or urlsplit(origin).netloc == headers.get(b"host"))
    return False


def _signed_in_user(session_key: str | None) -> User | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = auth.get_user(request)
    if not isinstance(user, User):
        return None
    # Loaded here, so that consumers can ask `can` and `tenant_ids` from the event loop.
    _ = user.tenant_ids
    return user


_load_user = database_sync_to_async(_signed_in_user, thread_sensitive=False)


async def _refuse(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "websocket.close", "code": ACCESS_CHANGED})


def guarded(patterns: Sequence[Any]) -> Any:
    fallback: Any = _refuse
    routes: list[Any] = [*patterns, re_path("", fallback)]
    router: Any = URLRouter(routes)
    watcher = Watcher()

    async def application(scope: Any, receive: Any, send: Any) -> None:
        session_key = scope["cookies"].get(settings.SESSION_COOKIE_NAME)
        try:
            user = await _load_user(session_key) if _from_our_pages(scope) else None
        except Error:
            user = None
        if user is None:
            return await _refuse(scope, receive, send)
        watch = watcher.watch(session_key, user)

        async def send_while_allowed(message: Any) -> None:
            if not watch.done():
                await send(message)

        async def receive_while_allowed() -> Any:
            incoming = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([incoming, watch], return_when=asyncio.FIRST_COMPLETED)
                if incoming.done() and (not watch.done() or incoming.result()["type"] == "websocket.disconnect"):
                    return incoming.result()
            finally:
                incoming.cancel()
            # The consumer sees an ordinary disconnection, and so leaves its groups.
            await send({"type": "websocket.close", "code": watch.result()})
            return {"type": "websocket.disconnect", "code": watch.result()}

        try:
            await router({**scope, "user": user}, receive_while_allowed, send_while_allowed)
        finally:
            watch.cancel()

    return CookieMiddleware(application)
