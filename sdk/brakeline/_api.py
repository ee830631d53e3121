"""The console's answers, sorted into replies, final problems, "wait" and "unreachable"."""

import logging
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from brakeline.errors import BadKey, ConfigurationError
from brakeline.transport import Response, Transport, Unreachable
from brakeline.wire import Briefing, PeerKeys, Problem, Reply, StepRequest

T = TypeVar("T")
log = logging.getLogger("brakeline")

STALL_S = 5.0
_encode = msgspec.json.Encoder().encode
_one = msgspec.json.Decoder(dict[str, Any])
_many = msgspec.json.Decoder(list[dict[str, Any]])
_briefing = msgspec.json.Decoder(Briefing)
_peer_keys = msgspec.json.Decoder(PeerKeys)


class Busy(Exception):
    """The console is there, and asks to be tried again."""

    def __init__(self, retry_after_s: float | None) -> None:
        self.retry_after_s = max(0.1, 1.0 if retry_after_s is None else retry_after_s)


class Api:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._has_answered = False
        self._in_outage = False
        self.timed_out_at: float | None = None
        self.timed_out_after_s = 0.0

    @property
    def stalled(self) -> bool:
        """Whether the last exchange timed out moments ago, so that another would probably do the same."""
        at = self.timed_out_at
        return at is not None and monotonic() - at < STALL_S

    def post(self, items: list[StepRequest], timeout_s: float) -> list[Reply | Problem]:
        single, deadline = len(items) == 1, monotonic() + timeout_s
        answer = self._request("POST", "/api/v1/steps", _encode(items[0] if single else items), timeout_s)
        if isinstance(answer, Problem):
            if answer.status == 413 and not single:  # A gateway's limit can be far below the console's.
                halves = items[: len(items) // 2], items[len(items) // 2 :]
                return [each for half in halves for each in self.post(half, deadline - monotonic())]
            return [answer] * len(items)
        documents = [self._decode(answer, _one)] if single else self._decode(answer, _many)
        if len(documents) != len(items):
            raise self._not_the_console(answer)
        return [self._read_item(document, answer) for document in documents]

    def briefing(self, agent: str | None, tenant: str | None, timeout_s: float) -> Briefing | Problem:
        query = urlencode({name: value for name, value in (("agent", agent), ("tenant", tenant)) if value})
        answer = self._request("GET", f"/api/v1/briefing?{query}", None, timeout_s)
        return answer if isinstance(answer, Problem) else self._decode(answer, _briefing)

    def peer_keys(self, timeout_s: float) -> list[str]:
        answer = self._request("GET", "/api/v1/keys/peers", None, timeout_s)
        return [] if isinstance(answer, Problem) else self._decode(answer, _peer_keys).prefixes

    def _request(self, method: str, path: str, body: bytes | None, timeout_s: float) -> Response | Problem:
        try:
            answer = self._sort(self._transport.request(method, path, body, timeout_s))
        except Unreachable as error:
            self.timed_out_at = monotonic() if error.timed_out else None
            self.timed_out_after_s = timeout_s
            if not self._in_outage:
                log.warning("The Brakeline console is unreachable: %s", error)
            self._in_outage = True
            raise
        self._in_outage, self.timed_out_at = False, None
        return answer

    def _sort(self, answer: Response) -> Response | Problem:
        status = answer.status
        if status == 200:
            return answer
        try:
            problem = msgspec.json.decode(answer.body, type=Problem)
        except msgspec.DecodeError:
            problem = None
        # A gateway's 503 has no problem document: it means that the console is down, not that it is busy.
        if status == 429 or (status == 503 and problem):
            self.timed_out_at = None
            raise Busy(answer.retry_after_s)
        if status == 401 or (status == 403 and not problem):
            raise bad_key(problem.detail if problem else f"HTTP {status}")
        if status >= 500 or status == 408:
            raise Unreachable(f"HTTP {status}")
        if status == 413 and not problem:
            return Problem(title="Too large", status=413, detail="A gateway refused the size of the request.")
        if not problem or status in (404, 405):
            raise self._not_the_console(answer)
        return problem

    def _decode(self, answer: Response, decoder: "msgspec.json.Decoder[T]") -> T:
        try:
            return decoder.decode(answer.body)
        except msgspec.DecodeError:
            raise self._not_the_console(answer) from None

    def _read_item(self, document: dict[str, Any], answer: Response) -> Reply | Problem:
        try:
            item = msgspec.convert(document, Problem) if "title" in document else msgspec.convert(document, Reply)
        except msgspec.ValidationError:
            raise self._not_the_console(answer) from None
        self._has_answered = True
        return item

    def _not_the_console(self, answer: Response) -> Exception:
        """At the start this is a wrong address. Later it is a gateway standing in for a console that is down."""
        reason = f"What answered (HTTP {answer.status}) is not a Brakeline console."
        return Unreachable(reason) if self._has_answered else ConfigurationError(f"{reason} Check BRAKELINE_URL.")


def bad_key(detail: str) -> BadKey:
    return BadKey(f"The console refused the key (BRAKELINE_API_KEY): {detail}")


def is_temporary(answer: Reply | Problem) -> bool:
    return isinstance(answer, Problem) and (answer.status == 429 or answer.status >= 500)
