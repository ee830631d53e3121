"""The messages of `POST /api/v1/steps` and `POST /api/v1/visits`, shared by the SDK and the server."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_ITEMS = 1000
MAX_NESTING = 100
MAX_ID_LENGTH = 200
MAX_LABELS = 16
MAX_CALL_TOKENS = 10**9
MAX_PATH_LENGTH = 2000

Kind = Literal["llm", "tool", "http"]
Verdict = Literal["allow", "wait", "skip", "stop"]
Layer = Literal["L1", "L2", "L3", "L4", "operator"]
State = Literal["running", "paused", "stopped", "killed", "finished"]
Role = Literal["poller", "write", "exempt"]

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
ShortText = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Path = Annotated[str, Meta(max_length=MAX_PATH_LENGTH)]
Tokens = Annotated[int, Meta(ge=0, le=MAX_CALL_TOKENS)]
Milliseconds = Annotated[float, Meta(ge=0, le=10**12)]


class Sent(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a caller sends. A misspelt field is an error, because ignoring it could leave spend uncounted."""


class Usage(Sent, kw_only=True):
    """Tokens of one model call.

    `input_tokens` includes cache reads and writes, `cache_write_tokens` includes the one-hour writes,
    and `output_tokens` includes reasoning.
    """

    input_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    cache_write_1h_tokens: Tokens = 0
    output_tokens: Tokens = 0
    reasoning_tokens: Tokens = 0
    service_tier: ShortText | None = None


class Estimate(Sent, kw_only=True):
    """What a call may cost. `cost_usd` wins over token prices."""

    input_tokens: Tokens | None = None
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    cache_write_1h_tokens: Tokens = 0
    max_output_tokens: Tokens | None = None
    can_clamp: bool = False
    service_tier: ShortText | None = None
    cost_usd: Decimal | None = None


class Check(Sent, kw_only=True):
    """Asks whether a call may run. `name` is the model, the tool or the host."""

    id: Id
    kind: Kind
    name: Id
    provider: ShortText | None = None
    args: Any = None
    digest: ShortText | None = None
    estimate: Estimate | None = None
    role: Role | None = None
    method: ShortText | None = None
    path: Path | None = None
    trace_id: ShortText | None = None


class Record(Sent, kw_only=True):
    """Reports how a call ended. With `kind` and `name` it needs no earlier check.

    `digest` stands for the whole result and `args_digest` for the whole arguments. `estimated` marks usage or
    cost that the caller had to guess, and `useful` overrides the server's own judgement of progress.
    `unreachable` says that no connection to the callee could be made.
    """

    id: Id
    kind: Kind | None = None
    name: Id | None = None
    provider: ShortText | None = None
    args: Any = None
    args_digest: ShortText | None = None
    method: ShortText | None = None
    path: Path | None = None
    result: Any = None
    digest: ShortText | None = None
    error: bool = False
    unreachable: bool = False
    status: Annotated[int, Meta(ge=0, le=999)] | None = None
    duration_ms: Milliseconds | None = None
    usage: Usage | None = None
    cost_usd: Decimal | None = None
    estimated: bool = False
    service_tier: ShortText | None = None
    occurred_at: Annotated[datetime, Meta(tz=True)] | None = None
    retry_after_ms: Milliseconds | None = None
    ran: bool = True
    useful: bool | None = None
    trace_id: ShortText | None = None


class StepRequest(Sent, kw_only=True):
    """Records apply first, then the check. With neither, the reply only tells the session's state."""

    session: Id
    tenant: Id | None = None
    agent: Id | None = None
    parent: Id | None = None
    turn: Annotated[int, Meta(ge=0, le=2**31 - 1)] | None = None
    labels: Annotated[dict[Id, ShortText], Meta(max_length=MAX_LABELS)] | None = None
    record: Annotated[list[Record], Meta(max_length=MAX_ITEMS)] | None = None
    check: Check | None = None
    finish: bool = False


class Remaining(Struct):
    """The least that is left under each kind of limit, after holds. Dollars are exact decimal strings."""

    steps: int
    tokens: int
    session_usd: str
    tenant_usd: str


class HostUse(Struct):
    """Comes with an allowed HTTP request, to decide on retrying it.

    `used_percent` is of the quota that is nearest. `failures_left` more failures in a row open the host's circuit.
    """

    used_percent: int
    failures_left: int


class Reply(Struct, kw_only=True):
    """The answer to one request. `closing_message` comes with `stop`, and is meant for the end user."""

    verdict: Verdict | None = None
    layer: Layer | None = None
    rule: str | None = None
    state: State = "running"
    message: str | None = None
    retry_after_ms: int | None = None
    max_output_tokens: int | None = None
    remaining: Remaining | None = None
    closing_message: str | None = None
    host: HostUse | None = None


class Problem(Struct, kw_only=True):
    """An RFC 9457 problem document. `field` is the path of the offending value, such as `check.kind`.

    `retry_after_s` comes when a key is over its rate limit.
    """

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = None
    retry_after_s: int | None = None


class Visit(Sent, kw_only=True):
    """Asks whether a service should serve a request. With no `tenant`, an unbound key's is named as the service.

    `refused` is how many of this caller's requests the service has refused by itself since it last asked.
    """

    service: Id
    caller: Id
    tenant: Id | None = None
    method: ShortText | None = None
    path: Path | None = None
    refused: Annotated[int, Meta(ge=0, le=10**9)] = 0


class Quota(Struct):
    """One limit on a caller. More of it is free in `resets_s` seconds."""

    name: str
    limit: int
    window_s: int
    remaining: int
    resets_s: int


class RateProblem(Problem, kw_only=True):
    """The problem of a key that is over its rate limit."""

    quotas: list[Quota]


class Pass(Struct, kw_only=True):
    """The answer to a visit. `message` tells a refused caller what was exceeded and when to come back."""

    allowed: bool
    rule: str | None = None
    message: str | None = None
    retry_after_s: int | None = None
    quotas: list[Quota] = []


class PeerKeys(Struct, kw_only=True):
    """The reply of `GET /api/v1/keys/peers`: each key's first nine characters, revoked keys included."""

    prefixes: list[str]


class Briefing(Struct, kw_only=True):
    """The reply of `GET /api/v1/briefing`: an agent's policy as sentences for a system prompt."""

    instructions: str
    closing_message: str
