import gzip
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import Sum

from agents.models import Session, Step
from agents.retention import ageing
from agents.verify import find_faults
from console import environment
from ledger import clock
from ledger.models import Counter, Rollup
from tests.support.processes import wait_for

DAY_MS = 24 * clock.HOUR_MS


def work(gate, session="s", calls=1, **fields):
    for _ in range(calls):
        reply = gate.call("tool", usd="0.10", args={"page": next(gate._ids)}, session=session, **fields)
        assert reply.verdict == "allow"


def age(gate, days):
    gate.now_ms += days * DAY_MS
    return ageing.age_out_all(gate.now_ms)


def money():
    return (
        list(Session.objects.order_by("id").values_list("state", "steps", "spent_nanos")),
        list(Counter.objects.order_by("id").values_list()),
        Rollup.objects.aggregate(Sum("cost_nanos"), Sum("calls")),
    )


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(ageing, "BATCH", 3)


def test_payloads_go_after_30_days_and_steps_after_400_but_money_never(gate):
    work(gate, "parent", 4)
    work(gate, "child", 4, parent="parent")
    work(gate, "other", 2, tenant="beta")
    before = money()
    assert age(gate, 29) == (0, 0)
    assert age(gate, 2) == (10, 0)
    assert set(Step.objects.values_list("args", "result")) == {("", "")}
    assert age(gate, 368) == (0, 0)
    assert age(gate, 2) == (0, 10)
    assert money() == before


def test_the_books_agree_after_every_batch_and_a_cut_run_is_taken_up(gate):
    work(gate, calls=8)
    gate.now_ms += 401 * DAY_MS
    batches = 0
    while Step.objects.exists():
        run = ageing.age_out(gate.now_ms)
        assert sum(next(run)) <= ageing.BATCH
        next(run, None)
        batches += 1
        assert batches < 10 and find_faults() == []


def test_a_session_in_use_loses_old_payloads_but_no_step(gate):
    work(gate, calls=4)
    work(gate, "idle")
    gate.now_ms += 399 * DAY_MS
    work(gate)
    assert age(gate, 2) == (5, 1)
    assert [bool(step.args) for step in Step.objects.order_by("id")] == [False] * 4 + [True]
    assert age(gate, 400) == (1, 5)


def test_an_aged_session_stays_killed_or_spent_and_can_age_again(gate):
    for name in ("killed", "back"):
        work(gate, name)
    gate.report("5", "spent")
    gate.order("killed", "killed")
    assert age(gate, 401).steps == 3
    assert [gate.check(session=name).verdict for name in ("killed", "spent")] == ["stop", "stop"]
    work(gate, "back")
    assert gate.money("back") == ("0.20", "0.00")
    assert age(gate, 401) == (1, 1)


def test_an_open_call_keeps_its_step_until_its_hold_has_expired(gate):
    gate.check(usd="0.60")
    assert age(gate, 401).steps == 0
    gate.work()
    assert age(gate, 1).steps == 1
    assert gate.money() == ("0.60", "0.00")


def test_a_wrong_clock_neither_blocks_ageing_nor_upsets_the_books(gate):
    gate.now_ms += 3000 * DAY_MS
    work(gate, "from the future")
    gate.now_ms -= 3000 * DAY_MS
    work(gate)
    gate.now_ms -= 2 * DAY_MS
    work(gate)
    assert age(gate, 403) == (2, 2)


def test_for_ever_keeps_everything(gate, settings):
    settings.KEEP_PAYLOAD_DAYS = settings.KEEP_STEP_DAYS = None
    work(gate)
    assert age(gate, 5000) == (0, 0)


@pytest.mark.parametrize("value", ["0", "-1", "30d", "1.5", "never", "9" * 30])
def test_an_unclear_period_is_refused(monkeypatch, value):
    monkeypatch.setenv("DAYS", value)
    with pytest.raises(environment.BadSetting, match="or forever"):
        environment.days("DAYS", 30, 1)


def test_workers_age_payloads_by_themselves_and_one_tenants_can_be_erased(own_server, tmp_path):
    server, long_ago = own_server, (datetime.now(UTC) - timedelta(31)).isoformat()

    def report(tenant, step, **fields):
        text = f"private-{tenant}-{step} " * 100
        record = {"id": step, "kind": "http", "name": "api.example.com", "path": f"/{text[:30]}", "cost_usd": "2"}
        server.step(tenant, "s", record=[record | {"args": text, "result": text, **fields}])

    report("keeps", "old", occurred_at=long_ago)
    for step in "abc":
        for tenant in ("keeps", "leaves"):
            report(tenant, step)
    wait_for(lambda: server.query("SELECT key FROM agents_step WHERE args = ''") == [("old",)], 90)
    wait_for(lambda: server.session("leaves", "s")["state"] == "stopped", 60)
    assert "Nothing was erased" in server.run("erase-payloads", "--tenant=keeps", "--tenant=Leaves", check=False).stderr
    assert ": 3." in server.run("erase-payloads", "--tenant=leaves", "--reason=asked").stdout
    server.run("backup", tmp_path / "backup")
    files = [gzip.decompress((tmp_path / "backup").read_bytes())]
    files += [path.read_bytes() for path in server.data_dir.glob("brakeline.sqlite3*")]
    assert b"private-keeps-c" in files[0]
    assert not any(b"private-leaves" in content for content in files)
    assert server.session("leaves", "s")["spent_usd"] == "6.00"
    assert server.query("SELECT reason FROM ledger_auditentry WHERE action = 'tenant.erase'") == [("asked",)]
    assert server.run("prune").stdout.count(": 0.") == 2
    server.run("verify")
