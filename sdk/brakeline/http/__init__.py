"""Puts the requests of an httpx, httpx2 or requests client under Brakeline's limits."""

from typing import TYPE_CHECKING, TypeVar

from brakeline.http._clients import guard_async_httpx, guard_httpx, guard_requests
from brakeline.http._exchange import SESSION_HEADER, Guard
from brakeline.http._retries import Retries, retry_after_s
from brakeline.http._words import for_model

if TYPE_CHECKING:
    from brakeline.session import Session

__all__ = ["SESSION_HEADER", "Retries", "for_model", "guard", "retry_after_s"]

C = TypeVar("C")

_ADAPTERS = {
    ("httpx", "Client"): guard_httpx,
    ("httpx2", "Client"): guard_httpx,
    ("httpx", "AsyncClient"): guard_async_httpx,
    ("httpx2", "AsyncClient"): guard_async_httpx,
    ("requests", "Session"): guard_requests,
}


def guard(
    client: C,
    session: "Session | None" = None,
    *,
    retries: Retries | None = None,
    session_header: str | None = SESSION_HEADER,
) -> C:
    """Guards this client, and returns it. Its requests then wait their turn, or raise `Skipped` or `Stopped`.

    They belong to `session`, or else to whichever session is current. Guarding it again replaces the settings.
    """
    libraries = [(kind.__module__.partition(".")[0], kind.__name__) for kind in type(client).__mro__]
    adapt = next(filter(None, map(_ADAPTERS.get, libraries)), None)
    if adapt is None:
        raise TypeError(f"Expected an httpx or httpx2 Client or AsyncClient, or a requests.Session, not {client!r}.")
    if "brakeline_guard" not in vars(client):
        adapt(client)
    vars(client)["brakeline_guard"] = Guard(session, retries or Retries(), session_header)
    return client
