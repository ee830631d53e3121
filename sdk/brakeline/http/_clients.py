"""Hooks each library where it sends one request, beneath redirects and authentication, so that every one counts."""

from contextlib import aclosing, closing
from contextvars import ContextVar
from typing import Any

from brakeline._context import holding
from brakeline._hooks import library_of, require

# httpx does not pass `stream` down to that place.
_streamed: ContextVar[bool] = ContextVar("brakeline_streamed", default=True)


def guard_httpx(client: Any) -> None:
    send, send_one = _senders(client)

    def send_noting_stream(request: Any, **options: Any) -> Any:
        with holding(_streamed, options.get("stream", False)):
            return send(request, **options)

    def send_guarded(request: Any) -> Any:
        streamed = _streamed.get()

        def attempt() -> Any:
            response = send_one(request)
            if not streamed:
                with closing(response):
                    response.read()
            return response

        exchange = client.brakeline_guard.exchange(request, _httpx_body(request), streamed)
        return exchange.run(attempt) if exchange else send_one(request)

    client.send, client._send_single_request = send_noting_stream, send_guarded


def guard_async_httpx(client: Any) -> None:
    send, send_one = _senders(client)

    async def send_noting_stream(request: Any, **options: Any) -> Any:
        with holding(_streamed, options.get("stream", False)):
            return await send(request, **options)

    async def send_guarded(request: Any) -> Any:
        streamed = _streamed.get()

        async def attempt() -> Any:
            response = await send_one(request)
            if not streamed:
                async with aclosing(response):
                    await response.aread()
            return response

        exchange = client.brakeline_guard.exchange(request, _httpx_body(request), streamed)
        return await (exchange.arun(attempt) if exchange else send_one(request))

    client.send, client._send_single_request = send_noting_stream, send_guarded


def _senders(client: Any) -> tuple[Any, Any]:
    """The public event hooks cannot retry a request, and do not hear of one that fails."""
    require(library_of(client, "httpx", "httpx2") or "httpx", client, "_send_single_request")
    return client.send, client._send_single_request


def _httpx_body(request: Any) -> bytes | None:
    """Not `request.content`, which the request that follows a redirect lacks."""
    return b"".join(request.stream) if type(request.stream).__name__ == "ByteStream" else None


def guard_requests(client: Any) -> None:
    get_adapter = client.get_adapter
    client.get_adapter = lambda url: _GuardedAdapter(client, get_adapter(url))


class _GuardedAdapter:
    def __init__(self, client: Any, adapter: Any) -> None:
        self._client, self._adapter = client, adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def send(self, request: Any, **options: Any) -> Any:
        streamed, adapter = options.get("stream", False), self._adapter

        def attempt() -> Any:
            response = adapter.send(request, **options)
            # Digest authentication sends its second request through this.
            response.connection = self
            return response

        body = request.body or b""
        exchange = self._client.brakeline_guard.exchange(
            request, body if isinstance(body, bytes | str) else None, streamed
        )
        if exchange is None:
            return adapter.send(request, **options)
        # urllib3's own retries would go uncounted, and multiply the guard's.
        if (own := getattr(adapter, "max_retries", None)) and own.total != 0:
            adapter.max_retries = type(own)(0, read=False)
        return exchange.run(attempt)
