"""One locked transaction over some tenants' sessions. The gate, the workers and the console all write through it."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import msgspec
from django.db import transaction

from agents.config import Config, current_config
from agents.models import Action, Backlog, Event, EventKind, Session
from agents.rules import review
from agents.rules.memory import Ruling
from ledger import locks
from ledger.books import Books
from ledger.bulk import LightTable, Names, Rows, Table
from ledger.clock import MINUTE_MS
from ledger.models import Tenant

PAUSE_RETRY_MS = 500
HALTED = {"paused": 1, "stopped": 2, "killed": 3}

sessions = Table(Session)
light_sessions = LightTable(Session, ("limits",))
_events = LightTable(Event)
_backlog = LightTable(Backlog)
_pack = msgspec.msgpack.Encoder().encode

# Every step changes these. The rest, some of them indexed, are written only when one of them has changed.
_BUSY_COLUMNS = (
    *("last_seen_ms", "order_seen_ms", "turn", "steps", "tokens", "held_tokens", "spent_nanos", "held_nanos"),
    *("last_seq", "last_name", "model", "context_tokens", "open_calls", "oldest_open_ms", "stall"),
    *("pressure", "pressure_rule", "burn_nanos", "packed_memory"),
)
_ALL_COLUMNS = tuple(name for name in sessions.written if name not in ("tenant_id", "key"))


class Desk:
    def __init__(self, config: Config, books: Books, table: Table[Session]) -> None:
        self._table = table
        self.config = config
        self.books = books
        self.now_ms = books.now_ms
        self._sessions: dict[int, Session] = {}
        self._stepped: dict[int, Session] = {}
        self._changed: dict[int, Session] = {}
        self._events: list[Event] = []

    def load(self, by: Names, keys: Rows) -> list[Session]:
        """Sessions of the locked tenants, with their ancestors. Each is read once, however often it is asked for."""
        found = level = [self._keep(session) for session in self._table.select(by, keys)]
        while parents := {
            (each.parent_id,) for each in level if each.parent_id and each.parent_id not in self._sessions
        }:
            level = [self._keep(session) for session in self._table.select(("id",), parents)]
        return found

    def load_ids(self, ids: Iterable[int]) -> list[Session]:
        return [each for each in self.load(("id",), [(each,) for each in ids]) if each.tenant_id in self.books.tenants]

    def lineage(self, session: Session) -> list[Session]:
        """The session, then its ancestors."""
        lineage = [session]
        while session.parent_id:
            session = self._sessions[session.parent_id]
            lineage.append(session)
        return lineage

    def family(self, session: Session) -> list[Session]:
        """The session, then all its sub-agents."""
        family, level = [session], [session]
        while parents := {each.id for each in level if each.height}:
            self.load(("parent_id",), [(each,) for each in parents])
            # Not the rows just read: a sub-agent adopted in this transaction is not stored as one yet.
            level = [each for each in self._sessions.values() if each.parent_id in parents]
            family += level
        return family

    def stepped(self, lineage: list[Session]) -> None:
        """Note that these sessions' counters or memory have changed."""
        for session in lineage:
            self._stepped[session.id] = session

    def changed(self, session: Session) -> None:
        """Note any other change to a session."""
        self._changed[session.id] = session
        session.limits = self.config.limits_of(session)

    def see(self, lineage: list[Session]) -> None:
        """The agent has been heard from."""
        session = lineage[0]
        if session.burn_nanos:
            faded = math.exp(min(0, session.last_seen_ms - self.now_ms) / MINUTE_MS)
            session.burn_nanos = int(session.burn_nanos * faded)
        session.last_seen_ms = self.now_ms
        self.stepped(lineage)
        for member in lineage:
            if not member.active:
                member.active = True
                self.changed(member)

    def set_state(self, session: Session, state: str, why: Ruling | None = None) -> None:
        """Change a session's own state, and with it what its sub-agents inherit."""
        reaches_family = state in HALTED or session.own_state in HALTED
        session.own_state, session.memory.halt = state, why
        self.changed(session)
        for member in self.family(session) if reaches_family else [session]:
            self.refresh_state(self.lineage(member))

    def trip(self, session: Session, ruling: Ruling) -> None:
        """A breaker stops the session, or pauses it for a person if its policy says so."""
        pauses = getattr(session.limits.policy.on_trip, ruling.layer) == "pause"
        self.set_state(session, "paused" if pauses else "stopped", ruling)
        self.note_event(session, EventKind.TRIP, ruling)

    def note_shadow(self, session: Session, ruling: Ruling) -> None:
        if ruling.rule not in session.memory.shadow_rules:
            session.memory.shadow_rules.append(ruling.rule)
            self.stepped([session])
            self.note_event(session, EventKind.SHADOW, ruling)

    def refresh_state(self, lineage: list[Session]) -> None:
        """Bring `state` and its reason in line with the session's own state, its ancestors' and standing orders."""
        session = lineage[0]
        state, why = session.own_state, session.memory.halt
        if state != "finished" and not session.observed and (len(lineage) > 1 or self.config.orders):
            for other, reason in self._imposed(lineage):
                if HALTED[other] > HALTED.get(state, 0):
                    state, why = other, reason
        if state == session.state and (why.message if why else "") == session.reason:
            return
        if state == "killed":
            session.own_state, session.memory.halt = state, why
        if state in HALTED or session.state in HALTED:
            self.await_sight(session)
        session.state = state
        session.layer, session.rule, session.reason = (why.layer, why.rule, why.message) if why else ("", "", "")
        self.changed(session)

    def await_sight(self, session: Session) -> None:
        """Show the latest order as sent, until a reply has told the agent."""
        session.ordered_ms, session.order_seen_ms = self.now_ms, 0
        session.active = True
        self.changed(session)

    def note_event(self, session: Session, kind: str, ruling: Ruling, actor: str = "") -> None:
        self._events.append(
            _events.new(
                session_id=session.id,
                tenant_id=session.tenant_id,
                at_ms=self.now_ms,
                after_seq=session.last_seq,
                kind=kind,
                layer=ruling.layer,
                rule=ruling.rule,
                message=ruling.message,
                actor=actor,
            )
        )

    def flush(self) -> None:
        """Write what has changed. Call it once, last."""
        touched = self._stepped | self._changed
        for session in touched.values():
            session.packed_memory = _pack(session.memory)
            session.pressure, session.pressure_rule = review.pressure(session)
        sessions.update([each for each in self._stepped.values() if each.id not in self._changed], _BUSY_COLUMNS)
        sessions.update(self._changed.values(), _ALL_COLUMNS)
        _events.insert(self._events)
        queue_review(list(touched), self.now_ms)
        self.books.flush()

    def _keep(self, session: Session) -> Session:
        kept = self._sessions.setdefault(session.id, session)
        if kept is session:
            session.limits = self.config.limits_of(session)
        return kept

    def _imposed(self, lineage: list[Session]) -> Iterator[tuple[str, Ruling]]:
        for ancestor in lineage[1:]:
            if halt := ancestor.memory.halt:
                message = f"Its parent session {ancestor.key} is {ancestor.own_state}. {halt.message}"
                yield ancestor.own_state, msgspec.structs.replace(halt, message=message)
        for order in self.config.orders:
            if order.action in (Action.PAUSE, Action.KILL) and any(map(order.covers, lineage)):
                state = "paused" if order.action == Action.PAUSE else "killed"
                message = f"A standing order has {state} this session. {order.reason}".strip()
                yield state, Ruling("stop", "operator", "standing_order", message)


@contextmanager
def open_desk(
    tenants: Collection[Tenant], *, now_ms: int | None = None, timeout_ms: int = locks.PATIENT_MS
) -> Iterator[Desk]:
    """Lock the tenants, yield a desk, and write all that it changed."""
    config = current_config()
    with transaction.atomic():
        desk = Desk(config, Books(tenants, config.installation, now_ms, timeout_ms=timeout_ms), sessions)
        yield desk
        desk.flush()


def queue_review(session_ids: list[int], now_ms: int) -> None:
    """Have a worker look at these sessions. Call it in the transaction that changed them."""
    chunks = [session_ids[start : start + 1000] for start in range(0, len(session_ids), 1000)]
    _backlog.insert([_backlog.new(at_ms=now_ms, session_ids=msgspec.json.encode(ids).decode()) for ids in chunks])
