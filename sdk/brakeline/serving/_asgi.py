from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, Unpack

from brakeline._threads import off_loop
from brakeline.serving._doorman import Doorman, Options

Channel = Callable[..., Awaitable[Any]]


class ASGIMiddleware:
    """Puts each caller of an ASGI application under the limits that the console has for `service`."""

    def __init__(self, app: Channel, service: str = "api", **options: Unpack[Options]) -> None:
        self.app = app
        self._doorman = Doorman(service, options)

    async def __call__(self, scope: Any, receive: Channel, send: Channel) -> None:
        doorman, visit = self._doorman, None
        if scope["type"] == "http":
            forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
            peer = (scope.get("client") or [None])[0]
            visit = doorman.visit(scope, scope["method"], scope["path"], peer, forwarded.decode("latin-1"))
        if visit is None:
            await self.app(scope, receive, send)
            return
        answer = doorman.recall(visit) or await off_loop(partial(doorman.ask, visit, monotonic()))
        headers = [(name.lower().encode(), value.encode()) for name, value in answer.headers]

        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                taken = {name.lower() for name, _ in own}
                message = {**message, "headers": [*own, *(each for each in headers if each[0] not in taken)]}
            await send(message)

        if answer.refusal is None:
            await self.app(scope, receive, send_with_headers)
        else:
            await send({"type": "http.response.start", "status": 429, "headers": headers})
            await send({"type": "http.response.body", "body": answer.refusal})
