"""What an agent may do while the console is unreachable."""

import threading
from collections import deque
from collections.abc import Sequence
from decimal import Decimal
from time import time
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from brakeline._disk import Disk
from brakeline.wire import Check, Estimate, Record, Reply

if TYPE_CHECKING:
    from sqlite3 import Connection

# The SDK has no price list, so it counts every model at $5 and $25 a million tokens until the console prices the call.
_INPUT_NANOS, _CACHED_NANOS, _OUTPUT_NANOS = 5_000, 500, 25_000
_TYPICAL_INPUT_TOKENS, _TYPICAL_OUTPUT_TOKENS = 2_000, 1_000
_MIN_CLAMP_TOKENS = 256
_REMEMBER_S = 30 * 24 * 3600
_UNLIMITED = 2**62


class Allowance(msgspec.Struct, frozen=True, kw_only=True):
    """What all agents with one key on one machine may use, together, between two successful checks."""

    steps: int = 20
    seconds: float = 300
    usd: Decimal | str | float = "2"


OnOutage = Allowance | Literal["allowance", "closed", "open"]


class Scopes(NamedTuple):
    """The names under which a tenant, and a session and then its ancestors, are remembered."""

    tenant: str
    sessions: tuple[str, ...]


class Cost(NamedTuple):
    steps: int
    tokens: int
    nanos: int


class Fallback:
    """Remembers what the console last said, and decides checks in its place."""

    def __init__(self, disk: Disk, on_outage: OnOutage) -> None:
        if not isinstance(on_outage, Allowance) and on_outage not in ("allowance", "closed", "open"):
            raise ValueError(f"on_outage must be 'allowance', 'closed', 'open' or an Allowance, not {on_outage!r}.")
        self._disk = disk
        self._mode = on_outage
        self._allowance = on_outage if isinstance(on_outage, Allowance) else Allowance()
        self._allowance_nanos = _nanos(self._allowance.usd)
        self.reset()

    def reset(self) -> None:
        self._saving = threading.Lock()
        self._heard: dict[Scopes, tuple[float, Reply]] = {}
        self._corrections: deque[tuple[Scopes, Cost]] = deque()
        self._checked_at: float | None = None

    @property
    def unsaved(self) -> bool:
        return bool(self._heard or self._corrections)

    def hear(self, scopes: Scopes, reply: Reply) -> None:
        """Notes a reply in memory; `save` writes it, away from the path of a step."""
        now = time()
        self._heard[scopes] = now, reply
        if reply.verdict is not None:
            self._checked_at = now

    def correct(self, scopes: Scopes, assumed: Cost, record: Record) -> None:
        """Replaces what `decide` assumed of a call with what the call used."""
        used = _recorded_cost(record, assumed)
        self._corrections.append((scopes, Cost(0, used.tokens - assumed.tokens, used.nanos - assumed.nanos)))

    def save(self) -> None:
        with self._saving:
            if self.unsaved:
                self._disk.run(self._save)

    def decide(self, scopes: Scopes, check: Check, reason: str) -> tuple[Reply, Cost]:
        """The verdict, and what was taken from the allowance for it."""

        def work(db: "Connection") -> tuple[Reply, Cost]:
            self._save(db)
            return self._decide(db, scopes, check, reason)

        try:
            with self._saving:
                return self._disk.run(work)
        except TimeoutError:
            return Reply(verdict="wait", rule="busy", retry_after_ms=100), Cost(0, 0, 0)

    def _save(self, db: "Connection") -> None:
        heard = [(scopes, self._heard.pop(scopes)) for scopes in list(self._heard)]
        for scopes, (at, reply) in sorted(heard, key=lambda pair: pair[1][0]):
            refusal = msgspec.json.encode(reply) if lasts(reply) else None
            left = reply.remaining
            figures = (left.steps, left.tokens, _nanos(left.session_usd)) if left else (_UNLIMITED,) * 3
            rows = [(scopes.sessions[0], at, *(min(figure, _UNLIMITED) for figure in figures), refusal)]
            if left:
                rows.append((scopes.tenant, at, _UNLIMITED, _UNLIMITED, _nanos(left.tenant_usd), None))
            db.executemany(
                "REPLACE INTO standing SELECT ?1, ?2, ?3, ?4, ?5, ?6"
                " WHERE NOT EXISTS (SELECT 1 FROM standing WHERE scope = ?1 AND at > ?2)",
                rows,
            )
        if heard:
            db.execute("DELETE FROM standing WHERE at < ?", (time() - _REMEMBER_S,))
            db.execute("DELETE FROM outage WHERE last <= ?", (self._checked_at,))
        while self._corrections:
            _charge(db, *self._corrections.popleft())

    def _decide(self, db: "Connection", scopes: Scopes, check: Check, reason: str) -> tuple[Reply, Cost]:
        free = Cost(0, 0, 0)
        query = "SELECT steps, tokens, nanos, refusal FROM standing WHERE scope = ?"
        known = [row for scope in (*scopes.sessions, scopes.tenant) for row in db.execute(query, (scope,))]
        for *_, refusal in known:
            if refusal:
                last = msgspec.json.decode(refusal, type=Reply)
                return Reply(verdict="wait", rule="paused", state="paused") if _paused(last) else as_stop(last), free
        if self._mode == "open":
            return Reply(verdict="allow", rule="outage"), free
        if self._mode == "closed":
            return _stop(reason, "this client runs nothing unchecked"), free

        now, allowance = time(), self._allowance
        since, steps, nanos = db.execute("SELECT since, steps, nanos FROM outage").fetchone() or (now, 0, 0)
        if steps >= allowance.steps:
            return _stop(reason, f"the allowance of {allowance.steps} unchecked steps is used up"), free
        if now - since >= allowance.seconds:
            return _stop(reason, f"the allowance of {allowance.seconds:g} seconds is over"), free
        budget = _least([Cost(*row[:3]) for row in known])
        room = _least([budget, Cost(1, _UNLIMITED, self._allowance_nanos - nanos)])
        cost, clamp = _estimated_cost(check, room)
        if not _fits(cost, room):
            limit = f"the allowance of ${allowance.usd}" if _fits(cost, budget) else "the last known budget"
            return _stop(reason, f"this call does not fit in what is left of {limit}"), free
        db.execute("REPLACE INTO outage VALUES (1, ?, ?, ?, ?)", (since, now, steps, nanos))
        _charge(db, scopes, cost)
        return Reply(verdict="allow", rule="outage", max_output_tokens=clamp), cost


def lasts(reply: Reply) -> bool:
    """Whether the reply refuses later calls too, until the console says otherwise."""
    return reply.state in ("paused", "stopped", "killed") or (reply.verdict == "stop" and reply.layer == "L4")


def as_stop(reply: Reply) -> Reply:
    """The stop that a reply with no verdict implies by its state."""
    if reply.verdict == "stop":
        return reply
    layer: Literal["operator"] | None = "operator" if reply.state == "killed" else None
    message = f"This session was {reply.state}."
    return msgspec.structs.replace(reply, verdict="stop", layer=layer, rule=reply.state, message=message)


def _paused(reply: Reply) -> bool:
    return reply.state == "paused" and reply.verdict != "stop"


def _stop(reason: str, why: str) -> Reply:
    return Reply(verdict="stop", rule="outage", message=f"The Brakeline console is unreachable, and {why}. ({reason})")


def _charge(db: "Connection", scopes: Scopes, cost: Cost) -> None:
    db.execute("UPDATE outage SET steps = steps + ?, nanos = nanos + ?", (cost.steps, cost.nanos))
    db.executemany(
        "UPDATE standing SET steps = steps - ?, tokens = tokens - ?, nanos = nanos - ? WHERE scope = ?",
        [(*cost, scope) for scope in (*scopes.sessions, scopes.tenant)],
    )


def _least(limits: Sequence[Cost]) -> Cost:
    return Cost(*(min((limit[index] for limit in limits), default=_UNLIMITED) for index in range(3)))


def _fits(cost: Cost, room: Cost) -> bool:
    return all(left > 0 and left >= needed for needed, left in zip(cost, room, strict=True))


def _nanos(usd: Decimal | str | float) -> int:
    return min(int(Decimal(str(usd)) * 10**9), _UNLIMITED)


def _input_nanos(tokens: int, cached: int) -> int:
    return max(0, tokens - cached) * _INPUT_NANOS + cached * _CACHED_NANOS


def _estimated_cost(check: Check, room: Cost) -> tuple[Cost, int | None]:
    """What the call may cost, and the smaller output limit that makes it fit, if the caller takes one."""
    estimate = check.estimate or Estimate()
    if estimate.cost_usd is not None or check.kind != "llm":
        return Cost(1, estimate.input_tokens or 0, _nanos(estimate.cost_usd or 0)), None
    tokens = _TYPICAL_INPUT_TOKENS if estimate.input_tokens is None else estimate.input_tokens
    nanos = _input_nanos(tokens, estimate.cache_read_tokens)
    output, clamp = estimate.max_output_tokens or _TYPICAL_OUTPUT_TOKENS, None
    affordable = min(room.tokens - tokens, (room.nanos - nanos) // _OUTPUT_NANOS)
    if estimate.can_clamp and _MIN_CLAMP_TOKENS <= affordable < output:
        output = clamp = affordable
    return Cost(1, tokens + output, nanos + output * _OUTPUT_NANOS), clamp


def _recorded_cost(record: Record, assumed: Cost) -> Cost:
    cost = Cost(1, 0, 0) if costs_nothing(record) else assumed
    if usage := record.usage:
        nanos = _input_nanos(usage.input_tokens, usage.cache_read_tokens) + usage.output_tokens * _OUTPUT_NANOS
        cost = Cost(1, usage.input_tokens + usage.output_tokens, nanos)
    return cost if record.cost_usd is None else cost._replace(nanos=_nanos(record.cost_usd))


def costs_nothing(record: Record) -> bool:
    """A call that never ran, or that the callee refused, is free unless the record says what it cost."""
    return not record.ran or (record.status or 0) >= 400
