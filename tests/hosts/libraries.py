"""Each HTTP library behind one blocking face, so that a test is written once."""

import asyncio
from contextvars import copy_context
from inspect import isawaitable

import httpx
import httpx2
import requests

from brakeline.http import guard

CLIENTS = {
    "httpx": httpx.Client,
    "httpx async": httpx.AsyncClient,
    "httpx2": httpx2.Client,
    "httpx2 async": httpx2.AsyncClient,
    "requests": requests.Session,
}


class Web:
    def __init__(self, library, guarded=True, **options):
        self.is_requests, self.is_async = library == "requests", "async" in library
        # No request here is encrypted, and loading the certificates is slow.
        settings = {"trust_env": False, "follow_redirects": True, "verify": False, "timeout": 30}
        self.client = CLIENTS[library](**({} if self.is_requests else settings))
        if guarded:
            guard(self.client, **options)
        if self.is_requests:
            self.client.trust_env = False
        self._runner = asyncio.Runner()

    def request(self, method, url, content=None, **options):
        options["data" if self.is_requests else "content"] = content
        return self._done(self.client.request(method, url, **options))

    def get(self, url, **options):
        return self.request("GET", url, **options)

    def stream(self, url):
        """Whether the body was left unread, and the body."""
        if self.is_requests:
            response = self.client.get(url, stream=True)
            return not response._content_consumed, response.content
        response = self._done(self.client.send(self.client.build_request("GET", url), stream=True))
        return not response.is_stream_consumed, self._done(response.aread() if self.is_async else response.read())

    def read_once(self, content):
        async def pieces():
            yield content

        return pieces() if self.is_async else iter([content])

    def close(self):
        self._done(self.client.aclose() if self.is_async else self.client.close())
        self._runner.close()

    def _done(self, result):
        return self._runner.run(result, context=copy_context()) if isawaitable(result) else result
