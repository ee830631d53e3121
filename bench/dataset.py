"""Fills an empty installation with a month of synthetic sessions whose steps, counters and rollups agree.

    BRAKELINE_DATA_DIR=FOLDER python -m bench.dataset --steps 5000000

That size gives about 250,000 sessions, 10,000 of them live, and one of 47,000 steps. The long one belongs to tenant-00
and is named `long-run`. Set BRAKELINE_DATABASE_URL to fill PostgreSQL.
"""

import argparse
import os
import random
import time
from collections import Counter as Tally
from dataclasses import dataclass

import django

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
    django.setup()

import msgspec
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import Max

from agents.models import Event, PolicyVersion, Session, Step
from agents.rules.memory import Memory
from ledger import clock, installation
from ledger.books import counter_keys
from ledger.bulk import Table
from ledger.models import Counter, Tenant
from ledger.money import NANOS_PER_USD
from ledger.rollups import Amounts, Rollups, Slot
from ledger.spend import summaries

LONG_RUN = "long-run"
LONG_RUN_SHARE = 47_000 / 5_000_000
DAYS = 30
STEP_GAP_MS = 1000
LIVE_SHARE = 1 / 25
FOLD_BATCH = 30_000

_sessions, _steps = Table(Session), Table(Step)


@dataclass
class Script:
    """The steps that many sessions share. They are stored once, and the database copies them."""

    agent: str
    steps: list[Step]

    def __post_init__(self) -> None:
        last, names = self.steps[-1], Tally(step.name for step in self.steps if step.kind == "tool")
        memory = Memory(
            llm_calls=len(self.steps) - names.total(),
            tool_calls=names.total(),
            calls_by_tool=dict(names),
            streak_name=last.name,
        )
        self.totals = {
            "agent": self.agent,
            "claimed": True,
            "steps": len(self.steps),
            "last_seq": len(self.steps),
            "tokens": sum(step.tokens for step in self.steps),
            "spent_nanos": sum(step.cost_nanos for step in self.steps),
            "last_name": last.name,
            "model": self.steps[0].name,
            "context_tokens": self.steps[-2].input_tokens,
            "stall": last.stall,
            "packed_memory": msgspec.msgpack.encode(memory),
        }


def _script(number: int, agent: str, model: str, tools: list[str], length: int, stuck_from: int | None) -> Script:
    steps, stall = [], 0
    for seq in range(1, length + 1):
        if seq % 2:
            context = min(1500 + 50 * seq, 80_000)
            fields = {"kind": "llm", "name": model, "provider": "openai", "input_tokens": context, "output_tokens": 50}
            fields["cost_nanos"] = context * 2500 + 50 * 10_000
        else:
            stuck = stuck_from is not None and seq >= stuck_from
            stall = stall + 1 if stuck else 0
            fields = {
                "kind": "tool",
                "name": tools[0 if stuck else seq // 2 % len(tools)],
                "args": f'{{"query":"how do I change the billing address, attempt {seq}"}}',
                "result": '{"results":[]}' if stuck else f'{{"id":{seq},"text":"{"An article. " * 15}"}}',
                "call_hash": seq,
                "result_hash": 1 if stuck else seq,
                "empty": stuck,
                "status": 200,
            }
        fields |= {"started_ms": (seq - 1) * STEP_GAP_MS, "duration_ms": 120 + seq % 7 * 90, "stall": stall}
        steps.append(
            _steps.new(session_id=-number, seq=seq, key=f"s{seq}", phase="done", basis="reported", hour_ms=0, **fields)
        )
    return Script(agent, steps)


class Bookkeeper:
    def __init__(self) -> None:
        self.rollups = Rollups()
        self.spent: Tally[tuple[str, int]] = Tally()

    def book(self, tenant_id: int, agent: str, steps: list[Step], at_ms: int, times: int = 1) -> None:
        hour = clock.periods(at_ms, "UTC")
        for step in steps:
            cost, fruitless = step.cost_nanos * times, times if step.stall else 0
            self.rollups.add(
                Slot(tenant_id, hour.hour_ms, hour.day, agent, step.kind, step.name, step.provider, "", step.basis),
                Amounts(
                    *(times, step.input_tokens * times, 0, 0, step.output_tokens * times, cost),
                    *(fruitless, step.cost_nanos * fruitless),
                ),
            )
        for key in counter_keys(tenant_id, hour.day, at_ms, pooled=False):
            self.spent[key] += times * sum(step.cost_nanos for step in steps)

    def flush(self) -> None:
        self.rollups.flush()
        Counter.objects.bulk_create(Counter(period=p, account=a, spent_nanos=n) for (p, a), n in self.spent.items())


def _copy_steps(script: Script, after_session_id: int, at_ms: int) -> None:
    hour = clock.periods(at_ms, "UTC")
    own = {"session_id": "s.id", "started_ms": "s.created_ms + t.started_ms", "hour_ms": "%s", "day": "%s"}
    columns = ", ".join(f'"{name}"' for name in _steps.written)
    values = ", ".join(own.get(name, f't."{name}"') for name in _steps.written)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO agents_step ({columns}) SELECT {values} FROM agents_step t CROSS JOIN agents_session s "
            "WHERE t.session_id = %s AND s.id > %s",
            [hour.hour_ms, hour.day, script.steps[0].session_id, after_session_id],
        )


def _add_sessions(books: Bookkeeper, script: Script, tenant_ids: list[int], at_ms: int, live: bool) -> None:
    last_id = Session.objects.aggregate(last=Max("id"))["last"] or 0
    stuck = script.totals["stall"] > 0
    state = "running" if live else "stopped" if stuck else "finished"
    why = {"layer": "L1", "rule": "no_progress", "reason": "search_kb returned nothing."} if state == "stopped" else {}
    _sessions.insert(
        [
            _sessions.new(
                tenant_id=tenant_id,
                key=f"run-{last_id + number}",
                labels=f'{{"version":"1.{number % 5}"}}',
                created_ms=at_ms,
                last_seen_ms=at_ms + len(script.steps) * STEP_GAP_MS,
                active=live,
                state=state,
                own_state=state,
                burn_nanos=script.totals["spent_nanos"] // 4,
                **script.totals,
                **why,
            )
            for number, tenant_id in enumerate(tenant_ids, 1)
        ]
    )
    _copy_steps(script, last_id, at_ms)
    for tenant_id, times in Tally(tenant_ids).items():
        books.book(tenant_id, script.agent, script.steps, at_ms, times)


def _add_long_run(books: Bookkeeper, tenant_id: int, length: int, now_ms: int) -> None:
    script = _script(0, "overnight", "gpt-4o", ["search_kb", "read_article"], length, stuck_from=40)
    start_ms = now_ms - length * STEP_GAP_MS
    session = Session.objects.create(
        tenant_id=tenant_id, key=LONG_RUN, created_ms=start_ms, last_seen_ms=now_ms, **script.totals
    )
    limits = {"mode": "shadow", "max_steps": 10**6, "max_tokens": 10**11, "max_cost_usd": "100000"}
    PolicyVersion.objects.create(agent=script.agent, version=1, document=limits, author="bench")
    for step in script.steps:
        step.session_id, step.started_ms = session.id, start_ms + step.started_ms
        step.hour_ms, step.day = clock.periods(step.started_ms, "UTC")[:2]
        books.book(tenant_id, script.agent, [step], step.started_ms)
    _steps.insert(script.steps)


@transaction.atomic
def generate(steps: int, tenants: int = 20, live: int | None = None, long_run: int | None = None) -> None:
    """About `steps` steps in all, in sessions of 20 on average. The tenants' caps are too high to be reached."""
    if Session.objects.exists():
        raise SystemExit("This installation already has sessions. Use an empty one.")
    if connection.vendor == "postgresql":
        # With no statistics yet, it would read all steps for each copy.
        connection.cursor().execute("SET LOCAL enable_seqscan = off")
    now_ms, choose, books = clock.now_ms(), random.Random(0), Bookkeeper()
    tenant_ids = [
        Tenant.objects.create(name=f"tenant-{n:02}", daily_cap_nanos=100_000 * NANOS_PER_USD, set_up=True).id
        for n in range(tenants)
    ]
    scripts = [
        _script(1, "support-bot", "gpt-4o-mini", ["search_kb", "lookup_order"], 12, None),
        _script(2, "researcher", "gpt-4o", ["web_search", "fetch_page"], 20, None),
        _script(3, "coder", "gpt-4.1", ["read_file", "edit_file", "run_tests"], 28, None),
        _script(4, "support-bot", "gpt-4o-mini", ["search_kb"], 20, 8),
    ]
    _steps.insert([step for script in scripts for step in script.steps])
    long_run = min(round(steps * LONG_RUN_SHARE) if long_run is None else long_run, steps // 2) // 2 * 2
    sessions = (steps - long_run) // 20
    live = min(sessions, round(sessions * LIVE_SHARE) if live is None else live)
    this_hour_ms = clock.periods(now_ms, "UTC").hour_ms
    hours = Tally(this_hour_ms - choose.randint(1, DAYS * 24) * clock.HOUR_MS for _ in range(sessions - live))
    live_ms = now_ms - 30 * STEP_GAP_MS
    for at_ms, count in [*sorted(hours.items()), (live_ms, live)]:
        for number, share in Tally(choose.choices(range(len(scripts)), (33, 33, 33, 1), k=count)).items():
            _add_sessions(books, scripts[number], choose.choices(tenant_ids, k=share), at_ms, at_ms == live_ms)
    Step.objects.filter(session_id__lt=0).delete()
    if long_run:
        _add_long_run(books, tenant_ids[0], long_run, now_ms)
    Event.objects.bulk_create(
        Event(session=s, tenant_id=s.tenant_id, at_ms=s.last_seen_ms, after_seq=s.last_seq, kind="trip", **_why(s))
        for s in Session.objects.filter(state="stopped")
    )
    books.flush()
    while summaries.fold(FOLD_BATCH):
        pass
    installation.touch()


def _why(session: Session) -> dict[str, str]:
    return {"layer": session.layer, "rule": session.rule, "message": session.reason}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--tenants", type=int, default=20)
    parser.add_argument("--live", type=int, help="live sessions; one in 25 by default")
    parser.add_argument("--long-run", type=int, help="steps of the longest session; 47,000 in 5,000,000 by default")
    began = time.monotonic()
    options = vars(parser.parse_args())
    call_command("migrate", verbosity=0)
    generate(**options)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
    sessions = Session.objects.all()
    print(
        f"{Step.objects.count():,} steps in {sessions.count():,} sessions, {sessions.filter(active=True).count():,} "
        f"of them live, stored in {time.monotonic() - began:.0f} s"
    )


if __name__ == "__main__":
    main()
