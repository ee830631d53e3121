"""Steps in front of one httpx or httpx2 client's `send`, leaving all of its settings as they are."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any


def intercept(client: Any, on_send: Callable[..., Any], on_asend: Callable[..., Awaitable[Any]]) -> None:
    """The handler that suits the client gets `(send, request, **options)`. Doing this again changes nothing."""
    handler = on_asend if hasattr(client, "aclose") else on_send
    installed = vars(client).setdefault("_brakeline_handlers", set())
    if handler in installed:
        return
    installed.add(handler)

    def class_send(request: Any, **options: Any) -> Any:
        # Looked up at each call, so that instrumentation which patches the class later still runs.
        return type(client).send(client, request, **options)

    client.send = partial(handler, vars(client).get("send", class_send))
