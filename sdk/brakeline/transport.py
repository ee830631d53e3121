"""One HTTP exchange with the console."""

import os
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from brakeline._version import __version__
from brakeline.errors import ConfigurationError

if TYPE_CHECKING:
    import urllib3

MAX_CONNECTIONS = 64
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
    """Keeps connections alive, and opens new ones in a forked child."""

    def __init__(self, url: str, api_key: str) -> None:
        try:
            self._url = urlsplit(url)
            usable = self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
        except ValueError:
            usable = False
        if not usable or self._url.username or self._url.query:
            raise ConfigurationError("The console's address (BRAKELINE_URL) must look like http://127.0.0.1:8000.")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ConfigurationError("The key (BRAKELINE_API_KEY) holds a character that no key has. Copy it again.")
        self._headers = {
            "Authorization": f"Bearer {api_key}",
            "Content-Type": "application/json",
            "User-Agent": f"brakeline/{__version__}",
        }
        self._open()

    def request(self, method: str, path: str, body: bytes | None, timeout_s: float) -> Response:
        from urllib3 import Timeout, exceptions

        if self._pid != os.getpid():
            self._open()
        deadline = monotonic() + timeout_s
        sent = False
        while True:
            try:
                answer = self._pool.urlopen(
                    method,
                    self._prefix + path,
                    body=body,
                    headers=self._headers,
                    retries=False,
                    redirect=False,
                    assert_same_host=False,
                    timeout=Timeout(total=max(0.001, deadline - monotonic())),
                )
            except exceptions.HTTPError as error:
                # A kept-alive connection may have died. Every request is safe to repeat, since it carries its ids.
                if isinstance(error, exceptions.ProtocolError) and not sent:
                    sent = True
                    continue
                sent |= not isinstance(error, exceptions.ConnectTimeoutError | exceptions.ProxyError)
                raise Unreachable(str(error), timed_out=monotonic() > deadline - 0.05, maybe_received=sent) from None
            wait = answer.headers.get("Retry-After", "")
            return Response(answer.status, answer.data, float(wait) if wait.isdecimal() else None)

    def _open(self) -> None:
        import urllib3

        url = self._url
        options: dict[str, Any] = {"maxsize": MAX_CONNECTIONS}
        if url.scheme == "https" and (bundle := next(filter(None, map(os.environ.get, _CA_VARIABLES)), None)):
            if not os.path.exists(bundle):  # noqa: PTH110
                raise ConfigurationError(f"The certificate bundle {bundle} does not exist.")
            options["ca_cert_dir" if os.path.isdir(bundle) else "ca_certs"] = bundle  # noqa: PTH112
        origin = f"{url.scheme}://{url.netloc}"
        proxy = proxy_for(origin)
        manager = _proxy_manager(proxy, options) if proxy else urllib3.PoolManager(**options)
        self._pool = manager.connection_from_url(origin)
        # A proxy is told the whole address of a plain request, and tunnels an encrypted one.
        self._prefix = (origin if proxy and url.scheme == "http" else "") + url.path.rstrip("/")
        self._pid = os.getpid()


def proxy_for(origin: str) -> str | None:
    """The proxy that the environment names for this address. Loopback traffic never has one."""
    from ipaddress import ip_address
    from urllib.request import getproxies, proxy_bypass

    url = urlsplit(origin)
    host = (url.hostname or "").rstrip(".")
    try:
        local = ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        local = host == "localhost" or host.endswith(".localhost")
    if local or proxy_bypass(url.netloc):
        return None
    proxies = getproxies()
    return proxies.get(url.scheme) or proxies.get("all")


def _proxy_manager(proxy: str, options: dict[str, Any]) -> "urllib3.ProxyManager":
    import urllib3

    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if url.scheme not in ("http", "https"):
        raise ConfigurationError(f"A {url.scheme} proxy is not supported. Add the console's host to NO_PROXY.")
    login = f"{unquote(url.username)}:{unquote(url.password or '')}" if url.username else None
    address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return urllib3.ProxyManager(address, proxy_headers=urllib3.make_headers(proxy_basic_auth=login), **options)
