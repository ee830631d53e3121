"""The web process: the step endpoint and the probes first, then WebSockets, static files and Django."""

import asyncio
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.asgi import get_asgi_application
from django.db import connections
from servestatic import ServeStaticASGI
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

_django: Any = get_asgi_application()

from agents import live  # noqa: E402
from agents.api import steps  # noqa: E402
from agents.otlp import endpoint as traces  # noqa: E402
from console import health  # noqa: E402
from console.accounts.sockets import guarded  # noqa: E402
from console.body_limit import limited  # noqa: E402
from console.embedded import EmbeddedCelery  # noqa: E402
from console.live.routing import websocket_urlpatterns  # noqa: E402


def _with_static_files(application: Any) -> Any:
    # File names carry no hash, so browsers revalidate and never run an old script against a new server.
    server = ServeStaticASGI(application, max_age=0, allow_all_origins=False)
    for folder in {storage.location for finder in finders.get_finders() for _, storage in finder.list([])}:
        server.add_files(folder, settings.STATIC_URL)
    return server


def _warm_up() -> None:
    steps.warm_up()
    import_module(settings.ROOT_URLCONF)
    connections.close_all()


async def _lifespan(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    live.attach(asyncio.get_running_loop())
    await asyncio.to_thread(_warm_up)
    celery = EmbeddedCelery() if settings.EMBEDDED else None
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await steps.drain()
    if celery:
        await asyncio.to_thread(celery.stop)
    await send({"type": "lifespan.shutdown.complete"})


_BY_PATH: dict[str, Any] = {
    "/api/v1/steps": steps.application,
    "/api/v1/visits": steps.application,
    "/v1/traces": traces.application,
    "/healthz": health.readiness,
    "/livez": health.liveness,
}
_BY_TYPE: dict[str, Any] = {
    "http": _with_static_files(limited(ProxyHeadersMiddleware(_django, settings.TRUSTED_PROXIES))),
    "websocket": guarded(websocket_urlpatterns),
    "lifespan": _lifespan,
}


async def application(scope: Any, receive: Any, send: Any) -> None:
    kind = scope["type"]
    handler = (kind == "http" and _BY_PATH.get(scope["path"])) or _BY_TYPE[kind]
    await handler(scope, receive, send)
