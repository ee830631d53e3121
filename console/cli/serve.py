"""`brakeline serve` and `brakeline demo`."""

import asyncio
import ctypes
import gc
import logging
import os
import platform
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pkgutil import resolve_name

import uvicorn
from django.conf import settings
from django.db import connections
from filelock import FileLock, Timeout

from console import environment
from console.cli.startup import check_shared_settings, prepare
from console.logs import JsonFormatter
from ledger.errors import Refused

DRAIN_S = 20
# Longer than the idle time of clients and of common proxies, so that the server never closes a connection in use.
KEEP_ALIVE_S = 75
MAX_SOCKET_MESSAGE_BYTES = 64 * 1024
_M_ARENA_MAX = -8


class _Server(uvicorn.Server):
    on_ready: Callable[[], None]

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            # What start-up loaded lives for ever, and scanning it would stall a step for tens of milliseconds.
            gc.freeze()
            # A batch keeps thousands of objects alive for milliseconds. By default each would be scanned and promoted.
            gc.set_threshold(20_000)
            await asyncio.to_thread(self.on_ready)


def _bind(host: str, port: int) -> socket.socket:
    """Binds without listening: a taken port is reported at once, and nothing connects before the server is ready."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise Refused(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port or --host.") from None
    return listener


def _share_one_heap() -> None:
    """glibc gives each thread a heap that stays at its peak. Ours take turns, so the peaks would only add up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _run(host: str, port: int, greet: Callable[[str], None]) -> None:
    _share_one_heap()
    with ExitStack() as stack:
        if settings.EMBEDDED:
            try:
                stack.enter_context(FileLock(settings.DATA_DIR / "serve.lock", timeout=1))
            except Timeout:
                raise Refused(
                    f"Another server is using {settings.DATA_DIR}. Stop it or set another BRAKELINE_DATA_DIR. "
                    "To run several processes together, set BRAKELINE_DATABASE_URL and BRAKELINE_REDIS_URL."
                ) from None
        listener = stack.enter_context(_bind(host, port))
        prepare()
        check_shared_settings()
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        settings.ALLOWED_HOSTS.append(name)
        url = f"http://{name}:{listener.getsockname()[1]}"

        def on_ready() -> None:
            _say(f"Brakeline is running at {settings.PUBLIC_URL or url}, with its data in {_storage()}")
            environment.remember_url(settings.DATA_DIR, url)
            greet(url)
            connections.close_all()

        server = _Server(
            uvicorn.Config(
                resolve_name("console.asgi:application"),
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                # console.asgi reads proxy headers for pages alone, which spares the step endpoint the work.
                proxy_headers=False,
                timeout_keep_alive=KEEP_ALIVE_S,
                timeout_graceful_shutdown=DRAIN_S,
                ws_max_size=MAX_SOCKET_MESSAGE_BYTES,
            )
        )
        server.on_ready = on_ready
        server.run([listener])
        if not server.started:
            raise Refused("The server did not start. The reason is logged above.")


def _say(text: str) -> None:
    """Whatever the log level, since a sign-in link is printed nowhere else."""
    if settings.LOG_FORMAT == "json":
        text = JsonFormatter().format(logging.LogRecord(__name__, logging.INFO, "", 0, text, None, None))
    print(text, flush=True)


def _storage() -> str:
    return "PostgreSQL" if connections["default"].vendor == "postgresql" else str(settings.DATA_DIR)


def serve(host: str, port: int) -> None:
    def greet(url: str) -> None:
        from console.accounts import links

        if path := links.first_admin_link():
            _say(f"Open this one-time link to become its admin:\n\n    {settings.PUBLIC_URL or url}{path}\n")

    _run(host, port, greet)


def demo(host: str, port: int) -> None:
    def greet(url: str) -> None:
        from console.accounts import links

        _say(f"Sign in with this one-time link:\n\n    {url}{links.demo_link()}\n")
        resolve_name("console.demo:start")(url)

    # Made-up data must never reach a real installation, whatever this shell is set up for.
    os.environ["BRAKELINE_DATA_DIR"] = str(environment.data_dir() / "demo")
    for name in ("DATABASE_URL", "REDIS_URL", "PUBLIC_URL", "SECRET_KEY"):
        os.environ.pop(f"BRAKELINE_{name}", None)
    _run(host, port, greet)
