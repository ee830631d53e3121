"""Each provider API, sync and async, behind one interface, so that a test can run on all of them."""

import asyncio
import ssl
from functools import cache
from inspect import isawaitable

import anthropic
import openai
from google import genai

from tests.integrations.harness import MODEL

# Loading the system's certificates for each client would take most of a test's time.
_tls = cache(lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def openai_client(url, is_async=False, **options):
    http = openai.DefaultAsyncHttpxClient if is_async else openai.DefaultHttpxClient
    options.setdefault("http_client", http(verify=_tls()))
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", api_key="test", **options)


def anthropic_client(url, is_async=False, **options):
    http = anthropic.DefaultAsyncHttpxClient if is_async else anthropic.DefaultHttpxClient
    options.setdefault("http_client", http(verify=_tls()))
    return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, api_key="test", **options)


def gemini_client(url, is_async=False, **options):
    tls = {"client_args": {"verify": _tls()}, "async_client_args": {"verify": _tls(), "ssl": _tls()}}
    return genai.Client(api_key="test", http_options={"base_url": url, **tls, **options})


class Caller:
    def __init__(self, url, is_async):
        self.is_async = is_async
        self.client = type(self).connect(url, is_async)

    async def ask(self, prompt="Hello", limit=500):
        return self.text(await self._call(lambda: self.create(prompt, limit, False)))

    async def stream(self, prompt="Hello", limit=500):
        """Gives the pieces of text."""
        events = await self._call(lambda: self.create(prompt, limit, True))
        try:
            while (event := await self._next(events)) is not None:
                if piece := self.piece(event):
                    yield piece
        finally:
            if isawaitable(closed := (getattr(events, "aclose", None) or events.close)()):
                await closed

    async def read(self, **options):
        return "".join([piece async for piece in self.stream(**options)])

    async def _call(self, call):
        return await call() if self.is_async else await asyncio.to_thread(call)

    async def _next(self, events):
        return await self._call(lambda: (anext if self.is_async else next)(events, None))


class Chat(Caller):
    connect = openai_client

    def create(self, prompt, limit, stream):
        messages = [{"role": "user", "content": prompt}]
        return self.client.chat.completions.create(model=MODEL, messages=messages, max_tokens=limit, stream=stream)

    def text(self, reply):
        return reply.choices[0].message.content

    def piece(self, event):
        return event.choices[0].delta.content

    def limit(self, body):
        return body["max_tokens"]


class Responses(Caller):
    connect = openai_client

    def create(self, prompt, limit, stream):
        return self.client.responses.create(model=MODEL, input=prompt, max_output_tokens=limit, stream=stream)

    def text(self, reply):
        return reply.output_text

    def piece(self, event):
        return getattr(event, "delta", None)

    def limit(self, body):
        return body["max_output_tokens"]


class Anthropic(Chat):
    connect = anthropic_client

    def create(self, prompt, limit, stream):
        messages = [{"role": "user", "content": prompt}]
        return self.client.messages.create(model=MODEL, messages=messages, max_tokens=limit, stream=stream)

    def text(self, reply):
        return reply.content[0].text

    def piece(self, event):
        return event.type == "content_block_delta" and event.delta.text


class Gemini(Caller):
    connect = gemini_client

    def create(self, prompt, limit, stream):
        models = (self.client.aio if self.is_async else self.client).models
        method = models.generate_content_stream if stream else models.generate_content
        return method(model=MODEL, contents=prompt, config={"max_output_tokens": limit})

    def text(self, reply):
        return reply.text

    piece = text

    def limit(self, body):
        return body["generationConfig"]["maxOutputTokens"]
