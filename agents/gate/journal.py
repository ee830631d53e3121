"""The steps that a batch reads and writes."""

from typing import Any

import msgspec

from agents.booking import OUTCOME_COLUMNS, steps
from agents.desk import Desk
from agents.gate.intake import Content
from agents.models import Session, Step
from agents.rules.decide import Attempt
from brakeline.wire import Check, Record
from ledger import clock

_pack = msgspec.msgpack.Encoder().encode


class Journal:
    def __init__(self, desk: Desk, keys: set[tuple[int, str]]) -> None:
        self._desk = desk
        self._by_key = {(step.session_id, step.key): step for step in steps.select(("session_id", "key"), keys)}
        self._new: list[Step] = []
        self._changed: dict[int, Step] = {}

    def find(self, session: Session, key: str) -> Step | None:
        return self._by_key.get((session.id, key))

    def draft(
        self, session: Session, given: Check | Record, attempt: Attempt, args: Content, at_ms: int, **values: Any
    ) -> Step:
        """The session's next step. It is kept only once it is added."""
        tenant = self._desk.books.tenants[session.tenant_id]
        local = clock.periods(at_ms, tenant.timezone)
        return steps.new(
            session_id=session.id,
            seq=session.last_seq + 1,
            key=given.id,
            turn=session.turn,
            kind=attempt.kind,
            name=attempt.name,
            provider=given.provider or "",
            method=given.method or "",
            path=given.path or "",
            labels=session.labels,
            trace_id=given.trace_id or "",
            args=args.text,
            digest=args.digest or "",
            call_hash=attempt.call.fingerprint,
            packed_call=_pack(attempt.call),
            started_ms=at_ms,
            hour_ms=local.hour_ms,
            day=local.day,
            pooled=not tenant.set_up,
            **values,
        )

    def add(self, session: Session, step: Step) -> None:
        session.last_seq, session.last_name = step.seq, step.name
        if step.kind == "llm":
            session.model = step.name
        self._by_key[session.id, step.key] = step
        self._new.append(step)

    def changed(self, step: Step) -> None:
        if step.id:
            self._changed[step.id] = step

    def flush(self) -> None:
        steps.update(self._changed.values(), OUTCOME_COLUMNS)
        steps.insert(self._new)
