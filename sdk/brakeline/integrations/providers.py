"""Guards the clients of OpenAI, Anthropic and Gemini where they send, so that each of their retries is a step."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing
from typing import Any

from brakeline._context import session_for
from brakeline._hooks import library_of, require
from brakeline.errors import ConfigurationError
from brakeline.integrations._exchange import Exchange
from brakeline.integrations._model_call import ModelCall
from brakeline.integrations._send import intercept
from brakeline.integrations._streams import tapped

# Where the frameworks' model classes keep their provider's client.
_CLIENT_ATTRIBUTES = ("root_client", "root_async_client", "client", "_client", "_async_client")
_GEMINI_ATTRIBUTES = ("_httpx_client", "_async_httpx_client", "_http_options", "_use_aiohttp", "_use_google_auth_sync")


def guard(client: Any) -> Any:
    """Changes the client itself, and so also its copies from `with_options`."""
    if not _hook(client):
        raise TypeError(f"Brakeline guards a provider's client, such as OpenAI(), not {client!r:.80}.")
    return client


def guard_clients_of(model: Any) -> None:
    """Guards the provider's client inside a framework's model, if it has one that can be guarded."""
    for attribute in _CLIENT_ATTRIBUTES:
        try:
            _hook(getattr(model, attribute, None))
        except ConfigurationError:
            continue  # The framework's adapter still checks and books the call.


def _hook(client: Any) -> bool:
    """None of these libraries has a public way to reach the HTTP client of a client that is already built."""
    gemini = sys.modules.get("google.genai.client")
    if (library := library_of(client, "openai", "anthropic")) and hasattr(client, "base_url"):
        require(library, client, "_client")
        http_clients = [client._client]
    elif gemini and isinstance(client, gemini.Client | gemini.AsyncClient):
        library, http_clients = "google.genai", _gemini_http_clients(client)
    else:
        return False
    for http_client in http_clients:
        require(library, http_client, "send")
        intercept(http_client, _send, _asend)
    return True


def _gemini_http_clients(client: Any) -> list[Any]:
    require("google.genai", client, "_api_client")
    api = client._api_client
    require("google.genai", api, *_GEMINI_ATTRIBUTES)
    require("google.genai", api._http_options, "aiohttp_client")
    if api._use_google_auth_sync() or api._async_httpx_client is None or api._http_options.aiohttp_client:
        raise ConfigurationError(
            "This Gemini client sends through aiohttp or google-auth, where Brakeline cannot see its calls."
            " Give it httpx_client and httpx_async_client in its http_options."
        )
    # It would otherwise prefer aiohttp, whenever that is installed, to the httpx client it made with the same options.
    api._use_aiohttp = lambda: False
    return [api._httpx_client, api._async_httpx_client]


def _send(send: Callable[..., Any], request: Any, **options: Any) -> Any:
    exchange = Exchange.of(request)
    if exchange is None or (session := session_for(exchange.prompt.model)) is None:
        return send(request, **options)
    with exchange.unretried():
        call = ModelCall.begin(session, exchange.prompt)
    with call.sending():
        outgoing = exchange.amended(call)
        while outgoing:
            response = send(outgoing, **options)
            if options.get("stream") and exchange.is_stream(response):
                return tapped(exchange, response, is_async=False)
            with closing(response):
                response.read()
            outgoing = exchange.again_without_usage(response)
        exchange.settle(response)
    return response


async def _asend(send: Callable[..., Awaitable[Any]], request: Any, **options: Any) -> Any:
    exchange = Exchange.of(request)
    if exchange is None or (session := session_for(exchange.prompt.model)) is None:
        return await send(request, **options)
    with exchange.unretried():
        call = await ModelCall.abegin(session, exchange.prompt)
    with call.sending():
        outgoing = exchange.amended(call)
        while outgoing:
            response = await send(outgoing, **options)
            if options.get("stream") and exchange.is_stream(response):
                return tapped(exchange, response, is_async=True)
            async with aclosing(response):
                await response.aread()
            outgoing = exchange.again_without_usage(response)
        exchange.settle(response)
    return response
