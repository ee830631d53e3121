"""A small HTTP load generator. It shares the cores with the server, so it does as little as it can."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import uvloop


@dataclass
class Result:
    seconds: float = 0
    latencies_s: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies_s) / self.seconds

    def percentile_ms(self, percent: int) -> float:
        return 1000 * statistics.quantiles(self.latencies_s, n=100)[percent - 1]


@dataclass
class Target:
    """Where to post. `accept` must hold for every reply's body, or the run fails."""

    urls: Sequence[str]
    key: str = "none"
    accept: Callable[[bytes], bool] = bool
    content_type: str = "application/json"


class _Connection(asyncio.Protocol):
    reply: asyncio.Future[bytes]

    def __init__(self) -> None:
        self._received = b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, found, body = self._received.partition(b"\r\n\r\n")
        if found and len(body) >= int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            self._received = b""
            if head.startswith(b"HTTP/1.1 200"):
                self.reply.set_result(body)
            else:
                self.reply.set_exception(RuntimeError((head + body)[:600]))


def run(target: Target, scripts: Sequence[Iterator[bytes]], seconds: float, rate: float | None = None) -> Result:
    """One client for each script posts its bodies back to back, or at `rate` a second in all.

    At a set rate, latency counts from when a request was due, so a stall cannot hide by delaying the next one.
    """
    result = Result()

    async def client(number: int, bodies: Iterator[bytes], began: float) -> None:
        loop, url = asyncio.get_running_loop(), urlsplit(target.urls[number % len(target.urls)])
        assert url.hostname == "127.0.0.1" and url.port
        transport, connection = await loop.create_connection(_Connection, url.hostname, url.port)
        head = (
            f"POST {url.path} HTTP/1.1\r\nhost: {url.netloc}\r\nauthorization: Bearer {target.key}\r\n"
            f"content-type: {target.content_type}\r\ncontent-length: %d\r\n\r\n%b"
        ).encode()
        turn = number
        while (sent := time.perf_counter()) < began + seconds:
            if rate:
                due, turn = began + turn / rate, turn + len(scripts)
                await asyncio.sleep(due - sent)
                sent = min(due, time.perf_counter())
            body = next(bodies)
            connection.reply = loop.create_future()
            transport.write(head % (len(body), body))
            reply = await connection.reply
            result.latencies_s.append(time.perf_counter() - sent)
            if not target.accept(reply):
                raise RuntimeError(f"Unexpected reply: {reply[:600]!r}")
        transport.close()

    async def clients() -> None:
        began = time.perf_counter()
        async with asyncio.timeout(seconds + 60):
            await asyncio.gather(*(client(number, bodies, began) for number, bodies in enumerate(scripts)))
        result.seconds = time.perf_counter() - began

    uvloop.run(clients())
    return result
