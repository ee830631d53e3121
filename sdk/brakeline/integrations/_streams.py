"""Passes a streamed reply on while reading its usage, and cuts it when the session is killed."""

import asyncio
import re
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from functools import cache, partial
from typing import Any

from brakeline._hooks import library_of
from brakeline.integrations._exchange import Exchange

# It starts with a literal, which is found many times faster. A carriage return before it stays with its line.
_EVENT_END = re.compile(rb"\n\r?\n")


class _Tap:
    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange = exchange
        self._step = exchange.call.step
        self._response = response
        self._buffer = bytearray()

    @property
    def elapsed(self) -> Any:
        """Where httpx looks for `Response.elapsed`."""
        return getattr(self._response.stream, "elapsed", None)

    def _pass_on(self, chunk: bytes) -> bytes:
        """Callers that did not ask for the usage event do not expect it: it has no `choices[0]`."""
        self._raise_if_killed()
        self._step.when_dropped(self._settle)
        searched, wanted = max(0, len(self._buffer) - 2), b""
        self._buffer += chunk
        if _EVENT_END.search(self._buffer, searched):
            *events, self._buffer[:] = _EVENT_END.split(self._buffer)
            wanted = b"".join([event + b"\n\n" for event in events if not self._hear(event)])
        return wanted if self._exchange.hides_usage else chunk

    def _hear(self, event: bytes) -> bool:
        data = b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
        only_usage = self._exchange.hear(data)
        if data == b"[DONE]" or self._exchange.dialect.ended:
            self._exchange.complete()
        return only_usage

    def _rest(self) -> bytes:
        self._raise_if_killed()
        rest = bytes(self._buffer)
        only_usage = self._hear(rest)
        if not self._exchange.call.pieces and not self._exchange.call.usage:  # It was in no format known here.
            self._exchange.complete()
        return rest if self._exchange.hides_usage and not only_usage else b""

    @contextmanager
    def _passing(self) -> Iterator[None]:
        """Cutting the connection makes the read fail, and the caller must see the stop in place of that."""
        try:
            yield
        except Exception as error:
            self._settle(self._step.stopped or error)
            self._raise_if_killed()
            raise

    def _raise_if_killed(self) -> None:
        if self._step.stopped:
            with self._exchange.unretried():
                raise type(self._step.stopped)(self._step.stopped.reply)

    def _settle(self, error: Exception | None = None) -> None:
        call = self._exchange.call
        if self._step.settled:
            return
        if self._exchange.dialect.final:
            self._exchange.complete()
        else:
            call.cut(error)


class _SyncTap(_Tap):
    def __init__(self, exchange: Exchange, response: Any) -> None:
        super().__init__(exchange, response)
        # An HTTP/2 connection carries other calls too, so there the cut waits for the next chunk.
        network = response.extensions.get("network_stream") if response.http_version.startswith("HTTP/1") else None
        self._step.watch(partial(_hang_up, response, network) if network else None)

    def __iter__(self) -> Iterator[bytes]:
        with closing(self), self._passing():
            yield from filter(None, map(self._pass_on, self._response.iter_bytes()))
            yield self._rest()

    def close(self) -> None:
        self._settle()
        self._response.close()


class _AsyncTap(_Tap):
    def __init__(self, exchange: Exchange, response: Any) -> None:
        super().__init__(exchange, response)
        self._reading: list[asyncio.Timeout] = []
        self._step.watch(partial(_interrupt, asyncio.get_running_loop(), self._reading))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with aclosing(self), aclosing(self._response.aiter_bytes()) as chunks:
            with self._passing():
                while (chunk := await self._read(chunks)) is not None:
                    if passed := self._pass_on(chunk):
                        yield passed
                yield self._rest()

    async def aclose(self) -> None:
        self._settle()
        await self._response.aclose()

    async def _read(self, chunks: AsyncIterator[bytes]) -> bytes | None:
        self._raise_if_killed()
        async with asyncio.timeout(None) as read:
            self._reading.append(read)
            try:
                return await anext(chunks, None)
            finally:
                self._reading.clear()


def _hang_up(response: Any, network: Any, _: object) -> None:
    """Wakes a thread that is blocked reading. A closed response has given its connection back to the pool."""
    if not response.is_closed and (connection := network.get_extra_info("socket")):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _interrupt(loop: asyncio.AbstractEventLoop, reading: list[asyncio.Timeout], _: object) -> None:
    def expire() -> None:
        for read in reading:
            read.reschedule(0)

    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(expire)


def tapped(exchange: Exchange, response: Any, *, is_async: bool) -> Any:
    """A response like this one, whose body is the decoded stream."""
    headers = response.headers.copy()
    for name in ("content-encoding", "content-length"):
        headers.pop(name, None)
    return type(response)(
        response.status_code,
        headers=headers,
        stream=_tap_class(library_of(response, "httpx", "httpx2"), is_async)(exchange, response),
        request=response.request,
        extensions=response.extensions,
        history=response.history,
    )


@cache
def _tap_class(package: str, is_async: bool) -> type:
    """httpx and httpx2 each accept only their own stream classes."""
    library = sys.modules[package]
    return type("Tap", (_AsyncTap, library.AsyncByteStream) if is_async else (_SyncTap, library.SyncByteStream), {})
