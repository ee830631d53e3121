"""The limits that people set, and how a request finds those that bear on it. A null figure means no limit."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated
from urllib.parse import unquote

from msgspec import Meta, Struct

from brakeline.wire import Id

DEFAULT_PER_MINUTE = 300
DEFAULT_PER_DAY = 2000
MAX_REQUESTS = 10**9

Requests = Annotated[int, Meta(ge=0, le=MAX_REQUESTS)]
Pace = Annotated[int, Meta(ge=1, le=MAX_REQUESTS)]


class Rate(Struct, kw_only=True, forbid_unknown_fields=True):
    """Requests in any one minute, and in a day. A daily figure of zero refuses everything."""

    per_minute: Pace | None = None
    per_day: Requests | None = None


class EndpointLimit(Rate, kw_only=True):
    """A stricter limit for a heavy endpoint. In `path`, `*` stands for anything. With no `method`, all count."""

    path: Annotated[str, Meta(max_length=180, pattern=r"^[/*][^?\s]*$")]
    method: Annotated[str, Meta(pattern=r"^[A-Za-z]{1,16}$")] | None = None

    @property
    def label(self) -> str:
        return f"{self.method.upper()} {self.path}" if self.method else self.path


class ApiLimits(Rate, kw_only=True):
    """For one host, shared by all the installation's agents. Its day is UTC's."""

    endpoints: Annotated[list[EndpointLimit], Meta(max_length=50)] = []

    def __post_init__(self) -> None:
        labels = [each.label for each in self.endpoints]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise ValueError(f"{twice} is listed twice - at `$.endpoints`")


class HostLimits(ApiLimits, kw_only=True):
    """For one host, shared by a tenant's agents. Its day is the tenant's own."""

    per_minute: Pace | None = DEFAULT_PER_MINUTE
    per_day: Requests | None = DEFAULT_PER_DAY
    session_per_minute: Pace | None = None
    circuit_failures: Annotated[int, Meta(ge=1, le=1000)] = 5
    circuit_cool_down_s: Annotated[int, Meta(ge=1, le=3600)] = 30


class ServiceLimits(ApiLimits, kw_only=True):
    """For each caller of a service of yours. An entry in `callers` replaces all of them for that caller."""

    per_minute: Pace | None = DEFAULT_PER_MINUTE
    per_day: Requests | None = DEFAULT_PER_DAY
    regular_per_minute: Pace | None = 10
    callers: Annotated[dict[Id, Rate], Meta(max_length=500)] = {}


def host_name(given: str) -> str:
    """One spelling for a host, so that another spelling has no quota of its own."""
    if "://" in given:
        given = _split_address(given)[0] or given
    host, colon, port = given.lower().removesuffix(":443").removesuffix(":80").rpartition(":")
    return (host.rstrip(".") + colon + port.rstrip(".")) or given


def one_host(typed: str) -> str:
    """The host that a rule names. Raises `ValueError` for a pattern or a path, which must not become a whole host."""
    host, rest = _split_address(typed)
    if not host or "*" in host or rest not in ("", "/"):
        raise ValueError(f"Expected one host, such as api.example.com, and not {typed}")
    return host_name(host)


def _split_address(given: str) -> tuple[str, str]:
    """The host, with any port, and what follows it."""
    authority, *rest = re.split(r"([/?#])", given.split("://", 1)[-1], maxsplit=1)
    return authority.rpartition("@")[2], "".join(rest)


def host_patterns(host: str) -> Iterator[str]:
    """The names under which a limit for this host may stand, the most exact first."""
    yield host
    bare, _, port = host.rpartition(":")
    if port.isdecimal() and bare:
        yield (host := bare)
    while host := host.partition(".")[2]:
        yield f"*.{host}"
    yield "*"


def heavy_endpoints(endpoints: Sequence[EndpointLimit], method: str | None, path: str | None) -> list[EndpointLimit]:
    """A pattern covers what lies beneath it, and any spelling that a server could take for the same path."""
    if not endpoints or not path:
        return []
    path = posixpath.normpath("/" + unquote(path.partition("?")[0]).lstrip("/")).lower().rstrip("/") + "/"
    method = (method or "GET").upper()
    return [
        each
        for each in endpoints
        if (each.method or method).upper() == method and fnmatchcase(path, _as_glob(each.path))
    ]


def _as_glob(pattern: str) -> str:
    glob = unquote(pattern).lower().replace("[", "[[]").rstrip("/")
    return glob if glob.endswith("*") else f"{glob}/*"
