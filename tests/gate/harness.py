"""Drives the real gate in the test's own process, with a clock that the test sets."""

import itertools
from datetime import datetime
from decimal import Decimal

import msgspec

from agents import evaluation, keys
from agents.config import current_config
from agents.controls import Order, give_order
from agents.gate.batch import run_batch
from agents.gate.intake import prepare
from agents.models import Session
from agents.policies import save_policy
from brakeline import wire
from ledger import clock, tenants
from ledger.books import read_budgets
from ledger.models import Tenant
from ledger.money import to_nanos, to_usd


def at(iso):
    return clock.to_ms(datetime.fromisoformat(iso))


def nanos(usd):
    return to_nanos(Decimal(usd))


class Harness:
    def __init__(self):
        sha256 = keys.fingerprint(keys.create_key("agent"))
        self.key = current_config().keys[sha256]
        self.now_ms = at("2027-01-15T12:00:00Z")
        self._ids = (f"step-{number}" for number in itertools.count())

    def batch(self, *requests):
        defaults = {"tenant": "acme", "session": "s"}
        items = [prepare(self.key, msgspec.convert(defaults | each, wire.StepRequest)) for each in requests]
        run_batch(items, now_ms=self.now_ms)
        return [item.answer for item in items]

    def send(self, session="s", **fields):
        return self.batch({"session": session, **fields})[0]

    def check(self, kind="llm", name=None, *, usd=None, id=None, args=None, estimate=None, **fields):
        """Check a call. Its id is then `last_id`."""
        self.last_id = id or next(self._ids)
        estimate = {"cost_usd": usd} if usd else estimate
        check = {"id": self.last_id, "kind": kind, "name": name or ("gpt-4o" if kind == "llm" else "lookup")}
        return self.send(check=check | {"args": args, "estimate": estimate}, **fields)

    def record(self, id, session="s", tenant="acme", **record):
        return self.send(session, tenant=tenant, record=[{"id": id, **record}])

    def call(self, kind="llm", name=None, *, usd=None, result=None, **fields):
        """Check a call and, if it is allowed, record it at its estimate with a result that is new."""
        reply = self.check(kind, name, usd=usd, **fields)
        if reply.verdict == "allow":
            result = f"item {self.last_id}" if result is None else result
            outcome = {"result": result, "useful": None if fields.get("args") else True, "cost_usd": usd or "0"}
            self.record(self.last_id, fields.get("session", "s"), fields.get("tenant", "acme"), **outcome)
        return reply

    def report(self, usd, session="s", **fields):
        record = {"id": next(self._ids), "kind": "llm", "name": "gpt-4o", "cost_usd": usd}
        return self.send(session, record=[record], **fields)

    def session(self, key="s", tenant="acme"):
        return Session.objects.get(tenant__name=tenant, key=key)

    def money(self, key="s"):
        session = self.session(key)
        return to_usd(session.spent_nanos), to_usd(session.held_nanos)

    def today(self, tenant="acme"):
        row = Tenant.objects.get(name=tenant)
        day = next(iter(read_budgets([row], current_config().installation, self.now_ms)[row.id].values()))
        return to_usd(day.spent), to_usd(day.held)

    def policy(self, agent="default", **document):
        save_policy(agent, document, actor="test")

    def caps(self, daily, monthly=None, timezone="UTC", tenant="acme"):
        monthly = monthly and nanos(monthly)
        tenants.set_caps(tenant, daily_cap_nanos=nanos(daily), monthly_cap_nanos=monthly, timezone=timezone, actor="t")

    def order(self, key="s", state=None, **fields):
        return give_order([self.session(key)], Order(state, **fields), actor="test")

    def work(self):
        """Do all that the workers have to do."""
        evaluation.sweep(self.now_ms)
        while evaluation.evaluate_backlog(self.now_ms):
            pass
