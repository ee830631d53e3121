"""One request and its retries, whichever library sends it. Each attempt is a step of its own."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import sleep
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

from brakeline._context import current_step, session_for
from brakeline._messages import CallOptions
from brakeline.http._retries import IDEMPOTENT_METHODS, Retries, retry_after_s
from brakeline.http._words import advice
from brakeline.step import Step

if TYPE_CHECKING:
    from brakeline.session import Session

SESSION_HEADER = "X-Brakeline-Session"
_DEFAULT_PORTS = (None, 80, 443)
_MAX_HINT_CHARS = 600


@dataclass(frozen=True)
class Guard:
    session: "Session | None"
    retries: Retries
    session_header: str | None

    def exchange(self, request: Any, body: bytes | str | None, streamed: bool) -> "Exchange | None":
        """None for a request that is not ours to count. A `body` of None is one that can be read only once."""
        outer = current_step()
        if outer and outer.kind == "llm":
            return None
        session = self.session or session_for("A request")
        if session is None:
            return None
        if self.session_header:
            request.headers[self.session_header] = quote(session.id, safe=":/@")
        return Exchange(session, self.retries, request, body, streamed)


class Exchange:
    """Headers are no part of what is checked, so changing them makes no request new."""

    def __init__(self, session: "Session", retries: Retries, request: Any, body: bytes | str | None, streamed: bool):
        self._session, self._retries, self._streamed = session, retries, streamed
        url, method = urlsplit(str(request.url)), request.method.upper()
        host = f"[{url.hostname}]" if ":" in (url.hostname or "") else url.hostname or "unknown"
        self._host = host if url.port in _DEFAULT_PORTS else f"{host}:{url.port}"
        self._options = CallOptions(method=method, path=url.path or "/", source="http")
        target = f"{url.path}?{url.query}" if url.query else url.path
        if body is None:
            # Content that cannot be seen must never look like a repeat.
            self._options["digest"] = uuid4().hex
        self._options["args"] = {"url": target, "body": body} if body else {"url": target}
        self._idempotent = method in IDEMPOTENT_METHODS or "Idempotency-Key" in request.headers
        self._repeatable = self._idempotent and body is not None
        self._attempts = 0

    def run(self, send: Callable[[], Any]) -> Any:
        while True:
            with self._session.begin("http", self._host, **self._options) as step:
                response = send()
                pause_s = self._settle(step, response)
            if response.status_code == 429:
                self._session.flush()
            if pause_s is None:
                return self._explained(step, response)
            response.close()
            sleep(pause_s)

    async def arun(self, send: Callable[[], Awaitable[Any]]) -> Any:
        import asyncio

        while True:
            with await self._session.abegin("http", self._host, **self._options) as step:
                response = await send()
                pause_s = self._settle(step, response)
            if response.status_code == 429:
                await self._session.aflush()
            if pause_s is None:
                return self._explained(step, response)
            await response.aclose()
            await asyncio.sleep(pause_s)

    def _settle(self, step: Step, response: Any) -> float | None:
        """Record the answer. Returns the pause before another attempt, if there is to be one."""
        status, asked_s = response.status_code, retry_after_s(response.headers.get("Retry-After"))
        result = None if self._streamed or response.is_redirect else response.content or None
        step.settle(result, status=status, retry_after_ms=None if asked_s is None else asked_s * 1000)
        retried, self._attempts = self._attempts, self._attempts + 1
        return self._retries.pause_s(retried, status, asked_s, step.reply.host) if self._repeatable else None

    def _explained(self, step: Step, response: Any) -> Any:
        """Inside a guarded tool, the words also reach the model with that tool's result."""
        asked_s = retry_after_s(response.headers.get("Retry-After"))
        words = advice(self._host, response.status_code, self._attempts, asked_s, self._idempotent)
        response.brakeline_hint = hint = " ".join(filter(None, (words, step.hint))) or None
        outer = current_step()
        if hint and outer and len(outer.hint or "") < _MAX_HINT_CHARS and hint not in (outer.hint or ""):
            outer.hint = f"{outer.hint or ''} {hint}".lstrip()
        return response
