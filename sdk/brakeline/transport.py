"""One HTTP exchange with the console."""

import os
import re
from base64 import b64encode
from collections import deque
from contextlib import suppress
from io import BufferedReader, RawIOBase
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast
from urllib.parse import SplitResult, quote, unquote, urlsplit
from weakref import finalize

from brakeline._version import __version__
from brakeline.errors import ConfigurationError

if TYPE_CHECKING:
    from socket import socket
    from ssl import SSLContext

MAX_CONNECTIONS = 64
_CHUNK_BYTES = 65536
_USUAL_HEAD = re.compile(
    rb"HTTP/1\.1 200 OK\r\n(?:(?:date|server|content-type): [^\r]*\r\n)*content-length: (\d{1,7})\r\n\r\n"
)
_CA_VARIABLES = ("BRAKELINE_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after_s: float | None = None


class Unreachable(Exception):
    """No usable answer came. `maybe_received` is false only when the request cannot have arrived."""

    def __init__(self, reason: str, *, timed_out: bool = False, maybe_received: bool = True) -> None:
        super().__init__(reason)
        self.timed_out = timed_out
        self.maybe_received = maybe_received


class Transport(Protocol):
    """What `Client(transport=...)` takes. It is called from several threads at once."""

    def request(self, method: str, path: str, body: bytes | None, timeout_s: float) -> Response:
        """Returns any HTTP answer, or raises `Unreachable`."""


class HttpTransport:
    """Keeps connections alive, and opens new ones in a forked child.

    The standard library connects, tunnels and parses unusual answers. The request is written here, as one packet: a
    client library would cost several times the rest of a step, and be seen by the application's own HTTP guards.
    """

    def __init__(self, url: str, api_key: str) -> None:
        self._url = _parse(url, "The console's address (BRAKELINE_URL) must look like http://127.0.0.1:8000.")
        if self._url.username or self._url.query:
            raise ConfigurationError("The console's address (BRAKELINE_URL) takes no login and no query.")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ConfigurationError("The key (BRAKELINE_API_KEY) holds a character that no key has. Copy it again.")
        host = self._url.netloc.encode("idna").decode()
        headers = {
            "Host": host,
            "Authorization": f"Bearer {api_key}",
            "Content-Type": "application/json",
            "User-Agent": f"brakeline/{__version__}",
        }
        self._tls = _tls_context() if self._url.scheme == "https" else None
        self._proxy = _proxy(self._url)
        self._prefix = quote(self._url.path.rstrip("/"), safe="/%")
        # A proxy is told the whole address of a plain request, and tunnels an encrypted one.
        if self._proxy and not self._tls:
            self._prefix = f"http://{host}{self._prefix}"
            headers |= _proxy_login(self._proxy)
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._idle: deque[socket] = deque()
        self._pid = os.getpid()
        finalize(self, _close_all, self._idle).atexit = False

    def request(self, method: str, path: str, body: bytes | None, timeout_s: float) -> Response:
        if self._pid != os.getpid():
            _close_all(self._idle)
            self._pid = os.getpid()
        deadline, body = monotonic() + timeout_s, body or b""
        message = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}Content-Length: {len(body)}\r\n\r\n"
        sent, connection = False, _take(self._idle)
        while True:
            reused = connection is not None
            try:
                connection = connection or self._connect(deadline)
                sent = True
                return self._exchange(connection, message.encode() + body, deadline)
            except OSError as error:
                timed_out = isinstance(error, TimeoutError)
                if timed_out or not reused:
                    reason = f"{self._url.netloc}: {'timed out' if timed_out else error}"
                    raise Unreachable(reason, timed_out=timed_out, maybe_received=sent) from None
                # A kept-alive connection may have died. Every request is safe to repeat, since it carries its ids.
                connection = None

    def _exchange(self, connection: "socket", message: bytes, deadline: float) -> Response:
        keep = False
        try:
            connection.settimeout(_left_s(deadline))
            connection.sendall(message)
            answer, keep = _receive(connection, deadline)
        finally:
            if keep and len(self._idle) < MAX_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.close()
        return answer

    def _connect(self, deadline: float) -> "socket":
        """In a thread of its own, because no socket timeout covers looking up a name."""
        from concurrent.futures import Future
        from http.client import HTTPConnection, HTTPSConnection

        url, peer = self._url, self._proxy or self._url
        address = str(peer.hostname), _port(peer)
        if self._tls:
            client: HTTPConnection = HTTPSConnection(*address, timeout=_left_s(deadline), context=self._tls)
            if self._proxy:
                client.set_tunnel(str(url.hostname), _port(url), _proxy_login(self._proxy))
        else:
            client = HTTPConnection(*address, timeout=_left_s(deadline))
        connected: Future[socket] = Future()

        def connect() -> None:
            try:
                client.connect()
                connected.set_result(client.sock)
            except Exception as error:
                client.close()
                connected.set_exception(error if isinstance(error, OSError) else ConnectionError(repr(error)))

        try:
            Thread(target=connect, name="brakeline-connect", daemon=True).start()
        except RuntimeError:  # The interpreter is exiting.
            connect()
        return connected.result(_left_s(deadline))


def _receive(connection: "socket", deadline: float) -> tuple[Response, bool]:
    """The answer, and whether the connection stays open. The console's usual answer needs no general parser."""
    received = connection.recv(_CHUNK_BYTES)
    if usual := _USUAL_HEAD.match(received):
        length = usual.end() + int(usual[1])
        while len(received) < length and (more := _read(connection, deadline)):
            received += more
        if len(received) == length:
            return Response(200, received[usual.end() :]), True
    from http.client import HTTPException, HTTPResponse

    with HTTPResponse(cast("socket", _Rest(connection, received, deadline))) as answer:
        try:
            answer.begin()
            content = answer.read()
        except HTTPException as error:
            raise ConnectionError(f"no whole HTTP answer ({type(error).__name__})") from None
    wait = answer.headers.get("Retry-After", "")
    return Response(answer.status, content, float(wait) if wait.isdecimal() else None), not answer.will_close


def _read(connection: "socket", deadline: float) -> bytes:
    if (left_s := deadline - monotonic()) <= 0:
        raise TimeoutError
    connection.settimeout(left_s)
    return connection.recv(_CHUNK_BYTES)


class _Rest(RawIOBase):
    """What has arrived and then what follows, until the deadline, so that a trickle cannot prolong a check."""

    def __init__(self, connection: "socket", received: bytes, deadline: float) -> None:
        self._connection, self._received, self._deadline = connection, received, deadline

    def makefile(self, mode: str) -> BufferedReader:
        return BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        received = self._received or _read(self._connection, self._deadline)
        size = min(len(buffer), len(received))
        buffer[:size], self._received = received[:size], received[size:]
        return size


def proxy_for(origin: str) -> str | None:
    """The proxy that the environment names for this address. Loopback traffic never has one."""
    from ipaddress import ip_address

    url = urlsplit(origin)
    host = (url.hostname or "").rstrip(".")
    try:
        local = ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        local = host == "localhost" or host.endswith(".localhost")
    if local:
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = {} if proxy_bypass(url.netloc) else getproxies()
    return proxies.get(url.scheme) or proxies.get("all")


def _proxy(url: SplitResult) -> SplitResult | None:
    if not (proxy := proxy_for(f"{url.scheme}://{url.netloc}")):
        return None
    complaint = "Only an http:// proxy is supported. Name one, or add the console's host to NO_PROXY."
    return _parse(proxy if "://" in proxy else f"http://{proxy}", complaint, schemes=("http",))


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return {"Proxy-Authorization": f"Basic {b64encode(login.encode()).decode()}"}


def _parse(address: str, complaint: str, schemes: tuple[str, ...] = ("http", "https")) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(address)
        if url.scheme in schemes and url.hostname and url.port != 0 and b" " not in url.hostname.encode("idna"):
            return url
    raise ConfigurationError(complaint)


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _tls_context() -> "SSLContext":
    from ssl import create_default_context

    bundle = next(filter(None, map(os.environ.get, _CA_VARIABLES)), None)
    try:
        if bundle and Path(bundle).is_dir():
            return create_default_context(capath=bundle)
        return create_default_context(cafile=bundle)
    except OSError as error:
        raise ConfigurationError(f"Cannot read the certificate bundle {bundle}: {error}") from None


def _left_s(deadline: float) -> float:
    return max(0.001, deadline - monotonic())


def _take(idle: "deque[socket]") -> "socket | None":
    try:
        return idle.pop()
    except IndexError:
        return None


def _close_all(idle: "deque[socket]") -> None:
    while connection := _take(idle):
        connection.close()
