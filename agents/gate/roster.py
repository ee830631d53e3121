"""Finds, creates and relates the sessions that a batch names."""

import msgspec

from agents.desk import Desk, sessions
from agents.gate.intake import Item
from agents.models import Session
from agents.rules import decide, quotas
from agents.rules.memory import start_turn
from brakeline.wire import MAX_LABELS
from ledger.errors import Refused

MAX_DEPTH = 16


class Roster:
    def __init__(self, desk: Desk, items: list[tuple[int, Item]]) -> None:
        self._desk = desk
        names = {(tenant_id, item.request.session) for tenant_id, item in items}
        names.update((tenant_id, item.request.parent) for tenant_id, item in items if item.request.parent)
        self.by_name = {(each.tenant_id, each.key): each for each in desk.load(("tenant_id", "key"), names)}
        self._created: list[Session] = []
        if missing := sorted(names - self.by_name.keys()):
            times = {"created_ms": desk.now_ms, "last_seen_ms": desk.now_ms}
            sessions.insert([sessions.new(tenant_id=tenant_id, key=key, **times) for tenant_id, key in missing])
            self._created = desk.load(("tenant_id", "key"), missing)
            self.by_name.update(((each.tenant_id, each.key), each) for each in self._created)

    def enter(self, tenant_id: int, item: Item) -> list[Session]:
        """Apply what a request says about its session, and return the lineage. A refusal changes nothing."""
        desk, request = self._desk, item.request
        session = self.by_name[tenant_id, request.session]
        labels = _merged_labels(session, item.labels) if item.labels else session.labels
        if request.parent and (parent := self.by_name[tenant_id, request.parent]).id != session.parent_id:
            ancestors = desk.lineage(parent)
            if any(ancestor is session for ancestor in ancestors):
                raise Refused(f"Session {parent.key} is this session or one of its sub-agents", "parent")
            # A trace may name its session only after its first calls.
            if not session.claimed or (item.observed and not session.parent_id):
                self._adopt(session, ancestors)
        if not session.claimed:
            session.claimed, session.agent, session.labels = True, request.agent or "default", labels
            session.observed = item.observed
            desk.changed(session)
        elif labels != session.labels or session.observed > item.observed:
            session.labels, session.observed = labels, session.observed and item.observed
            desk.changed(session)
        if request.turn is not None and request.turn > session.turn:
            session.turn = request.turn
            start_turn(session.memory)
            desk.stepped([session])
        return desk.lineage(session)

    def drop_unused(self) -> None:
        """Remove the sessions that were made for requests which were then refused."""
        if unused := [each.id for each in self._created if not each.claimed and not each.height]:
            Session.objects.filter(id__in=unused).delete()

    def _adopt(self, session: Session, ancestors: list[Session]) -> None:
        if len(ancestors) + session.height > MAX_DEPTH:
            raise Refused(f"Sub-agents may be nested {MAX_DEPTH} deep at most", "parent")
        session.parent_id = ancestors[0].id
        self._desk.changed(session)
        for levels, ancestor in enumerate(ancestors, start=session.height + 1):
            if levels > ancestor.height:
                ancestor.height = levels
                self._desk.changed(ancestor)
            # Its sub-agents may have been at work before the session itself first spoke.
            ancestor.steps += session.steps
            quotas.inherit(ancestor.memory, session.memory)
        held = {"held_nanos": session.held_nanos, "held_tokens": session.held_tokens}
        decide.move(ancestors, "llm", nanos=session.spent_nanos, tokens=session.tokens, **held)
        self._desk.stepped(ancestors)


def _merged_labels(session: Session, given: dict[str, str]) -> str:
    text = msgspec.json.encode(given, order="sorted").decode()
    if text == session.labels or not session.labels:
        return text
    labels = session.label_map | given
    if len(labels) > MAX_LABELS:
        raise Refused(f"A session may have {MAX_LABELS} labels at most", "labels")
    return msgspec.json.encode(labels, order="sorted").decode()
