"""Liveness and readiness, answered ahead of Django so that a probe needs no allowed host name and no TLS."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.db import Error, connection

READY_WAIT_S = 3
# One thread, so that probes of a database that hangs cannot use up the threads that serve pages.
_prober = ThreadPoolExecutor(1, "readiness")


def _database_answers() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
    except Error:
        return False
    finally:
        connection.close()
    return True


async def answer(send: Any, status: int, text: str) -> None:
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": f"{text}\n".encode()})


async def liveness(scope: Any, receive: Any, send: Any) -> None:
    await answer(send, 200, "ok")


async def readiness(scope: Any, receive: Any, send: Any) -> None:
    """Redis is left out on purpose: the gate decides without it, so its loss must not take a process out of service."""
    try:
        ready = await asyncio.wait_for(asyncio.wrap_future(_prober.submit(_database_answers)), READY_WAIT_S)
    except TimeoutError:
        ready = False
    await (answer(send, 200, "ok") if ready else answer(send, 503, "the database does not answer"))
