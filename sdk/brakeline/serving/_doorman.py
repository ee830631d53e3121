"""Asks the console about each request, and turns its answer into a status, headers and a body."""

import logging
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv6Address, IPv6Network, ip_address
from time import monotonic
from typing import Any, TypedDict

import msgspec

from brakeline._messages import identifier
from brakeline.client import DEFAULT_URL
from brakeline.errors import ConfigurationError
from brakeline.scrub import clean_text, digest, storable
from brakeline.serving.headers import rate_limit_headers
from brakeline.transport import HttpTransport, Unreachable
from brakeline.wire import MAX_ID_LENGTH, MAX_PATH_LENGTH, Pass, Problem, Visit

log = logging.getLogger("brakeline")

# A probe is as regular as any flooder, and a 429 would get the service restarted.
PROBE_PATHS = ("/health", "/healthz", "/livez", "/readyz", "/metrics")
# A refusal is repeated for this long without asking, so that a flood does not move on to the console.
_REFUSAL_KEPT_S = 1.0
_MAX_REFUSALS = 10_000
_OUTAGE_PAUSE_S = 5.0

_PORT = re.compile(r"^([\d.]+):\d+$")
_decode = msgspec.json.Decoder(Pass).decode


class Options(TypedDict, total=False):
    """`caller` gets the ASGI scope or WSGI environ, and returns who is calling, or None to go by address.

    `proxies` is how many of your own proxies stand in front, each adding to `X-Forwarded-For`.
    """

    tenant: str | None
    url: str | None
    api_key: str | None
    caller: Callable[[Any], str | None] | None
    proxies: int
    exempt: Collection[str]
    timeout_s: float


@dataclass(frozen=True)
class Answer:
    """`refusal` is the body of a 429, or None if the request is to be served."""

    headers: list[tuple[str, str]]
    refusal: bytes | None = None


@dataclass
class _Refusal:
    answer: Answer
    until: float
    repeats: int = 0


SERVE = Answer([])


class Doorman:
    def __init__(self, service: str, options: Options) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"Unknown argument {min(unknown)!r}.")
        api_key = (options.get("api_key") or os.environ.get("BRAKELINE_API_KEY", "")).strip()
        if not api_key:
            raise ConfigurationError("No key: set BRAKELINE_API_KEY or pass api_key.")
        url = (options.get("url") or os.environ.get("BRAKELINE_URL") or DEFAULT_URL).strip()
        self._transport = HttpTransport(url, api_key)
        self._service = identifier(service, "service")
        self._tenant = identifier(tenant, "tenant") if (tenant := options.get("tenant")) else None
        self._name_caller = options.get("caller")
        self._proxies = options.get("proxies", 0)
        exempt = options.get("exempt", PROBE_PATHS)
        self._exempt = {path.rstrip("/") for path in ([exempt] if isinstance(exempt, str) else exempt)}
        self._timeout_s = options.get("timeout_s", 1.0)
        self._refusals: dict[tuple[str, ...], _Refusal] = {}
        self._down_until = 0.0

    def visit(self, request: Any, method: str, path: str, peer: str | None, forwarded_for: str) -> Visit | None:
        """None for a request that is served without asking."""
        if path.rstrip("/") in self._exempt or monotonic() < self._down_until:
            return None
        named = self._name_caller and self._name_caller(request)
        return Visit(
            service=self._service,
            tenant=self._tenant,
            caller=_harmless(str(named)) if named else self._address(peer, forwarded_for),
            method=storable(method[:MAX_ID_LENGTH]),
            path=clean_text(path[:MAX_PATH_LENGTH])[:MAX_PATH_LENGTH],
        )

    def recall(self, visit: Visit) -> Answer | None:
        """The refusal that this caller got a moment ago, if it did."""
        for key in _keys(visit):
            if (refusal := self._refusals.get(key)) and monotonic() < refusal.until:
                refusal.repeats += 1
                return refusal.answer
        return None

    def ask(self, visit: Visit, arrived_at: float) -> Answer:
        """Blocks until the timeout at most, counted from the request's arrival."""
        now = monotonic()
        left_s = arrived_at + self._timeout_s - now
        if left_s <= 0 or now < self._down_until:
            return SERVE
        if was_down := self._down_until > 0:
            # One request finds out whether the console is back; the others do not wait to hear.
            self._down_until = now + left_s
        visit.refused = sum(refusal.repeats for key in _keys(visit) if (refusal := self._refusals.pop(key, None)))
        try:
            response = self._transport.request("POST", "/api/v1/visits", msgspec.json.encode(visit), left_s)
            if response.status != 200:
                raise Unreachable(f"HTTP {response.status} {response.body[:300]!r}")
            verdict = _decode(response.body)
        except (Unreachable, msgspec.DecodeError) as error:
            if not was_down:
                log.warning("Brakeline gave no verdict, so %s serves every caller for now: %s", self._service, error)
            self._down_until = monotonic() + _OUTAGE_PAUSE_S
            return SERVE
        self._down_until = 0.0
        answer = _answer(verdict)
        if not verdict.allowed:
            if len(self._refusals) >= _MAX_REFUSALS:
                self._refusals.clear()
            key = _keys(visit)[(verdict.rule or "").startswith("endpoint")]
            self._refusals[key] = _Refusal(answer, now + _REFUSAL_KEPT_S)
        return answer

    def _address(self, peer: str | None, forwarded_for: str) -> str:
        """Only what your own proxies added is believed. One IPv6 caller commands a whole /64."""
        if self._proxies and forwarded_for:
            peer = forwarded_for.split(",")[-self._proxies :][0].strip()
            # Some proxies add the port, which is new for each connection.
            peer = peer[1:].partition("]")[0] if peer.startswith("[") else _PORT.sub(r"\1", peer)
        elif forwarded_for and peer and peer not in forwarded_for:
            _warn_of_proxy()
        try:
            address = ip_address(peer or "")
        except ValueError:
            return _harmless(peer or "unknown")
        if isinstance(address, IPv6Address):
            return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
        return str(address)


def _keys(visit: Visit) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Under which a refusal is kept: of the caller, and of the caller at one endpoint."""
    return (visit.caller,), (visit.caller, visit.method or "", visit.path or "")


def _harmless(name: str) -> str:
    """The name, or its digest if it is too long or looks like a secret."""
    return name if len(name) <= MAX_ID_LENGTH and clean_text(name) == name else f"#{digest(name)}"


def _answer(verdict: Pass) -> Answer:
    headers = list(rate_limit_headers(verdict.quotas).items())
    if verdict.allowed:
        return Answer(headers)
    wait_s = verdict.retry_after_s
    body = msgspec.json.encode(
        Problem(title="Too Many Requests", status=429, detail=verdict.message or "", retry_after_s=wait_s)
    )
    content = [("Content-Type", "application/problem+json"), ("Content-Length", str(len(body)))]
    return Answer([*content, ("Retry-After", str(wait_s)), ("Cache-Control", "no-store"), *headers], body)


@cache
def _warn_of_proxy() -> None:
    log.warning("A request has X-Forwarded-For. Behind a proxy, pass proxies=1, or all callers share one limit.")
