"""Real servers, workers and Redis, with a webhook on loopback."""

import time
from itertools import islice
from random import Random

import pytest
import redis

from console.demo import scripts
from ledger import clock
from tests.support.processes import Process, wait_for
from tests.support.server import BRAKELINE, unique
from tests.watch.harness import add_webhook
from tests.watch.receivers import Hook

PROMISED_S = 5


def fail(server, tenant, session):
    records = [{"id": f"s{number}", "kind": "tool", "name": f"tool {number}", "error": True} for number in range(5)]
    server.step(tenant, session, record=records)


@pytest.fixture
def shadowed(server, tenant, hook):
    """An agent in shadow mode, whose tenant's alerts go to the hook."""
    server.manage("PUT", "tenants", tenant, daily_cap_usd="100")
    server.manage("PUT", "policies", agent := unique("agent"), mode="shadow")
    add_webhook(server, hook.url, tenant)
    return agent


def test_the_reworded_search_in_shadow_mode_reaches_a_webhook_in_time(server, tenant, hook, shadowed):
    for number, call in enumerate(islice(scripts.reworded_search(Random(1)), 40)):
        check = {"id": f"s{number}", "kind": call.kind, "name": call.name, "args": call.args}
        assert server.step(tenant, "night", agent=shadowed, check=check)["verdict"] == "allow"
        server.step(tenant, "night", record=[{"id": f"s{number}", "result": call.result, "cost_usd": "0.01"}])
    (message,) = wait_for(lambda: hook.alerts("unstopped"))
    met_ms = server.python(
        f"from agents.models import Event;print(Event.objects.get(kind='shadow', tenant__name={tenant!r}).at_ms)"
    )
    assert message.at - int(met_ms) / 1000 < PROMISED_S
    assert message.json["title"] == "Critical: Session night would have been stopped for looping"
    assert message.json["alert"]["url"].startswith(f"{server.url}/sessions/")


def test_the_polite_flood_in_shadow_mode_reaches_a_webhook_in_time(server, tenant, hook, shadowed):
    """Its first minute is reported at once, with the times of the requests."""
    began_ms = clock.now_ms() - 62_000
    records = [
        {"id": f"s{page}", "kind": "http", "name": call.name, "args": call.args, "result": call.result}
        | {"occurred_at": clock.to_datetime(began_ms + 1200 * page).isoformat()}
        for page, call in enumerate(islice(scripts.polite_flood(Random(1)), 51))
    ]
    server.step(tenant, "census", agent=shadowed, record=records)
    met = time.time()
    (message,) = wait_for(lambda: hook.alerts("cadence"))
    assert message.at - met < PROMISED_S
    assert message.json["alert"]["detail"].startswith("Its last 50 calls came 1.2 s apart")


def test_dead_destinations_delay_nothing(new_server, hook):
    server = new_server()
    with Hook() as dead:
        dead.answering.clear()
        add_webhook(server, dead.url, copies=9)
        add_webhook(server, hook.url)
        for number in range(3):
            fail(server, "acme", f"s{number}")
            met = time.time()
            assert wait_for(lambda number=number: hook.received[number:])[0].at - met < PROMISED_S
        assert len(dead.received) >= 9
        dead.answering.set()


def test_a_crash_and_an_emptied_redis_in_mid_delivery_lose_no_alert(own_server, hook):
    add_webhook(own_server, hook.url)
    hook.answering.clear()
    fail(own_server, "acme", "in flight")
    wait_for(lambda: hook.received)
    if own_server.embedded:
        fail(own_server, "acme", "unseen")
        own_server.kill()
    else:
        own_server.worker.kill()
        fail(own_server, "acme", "unseen")
        with redis.Redis.from_url(own_server.redis_url) as client:
            client.flushdb()
    first, *_ = hook.received
    hook.received.clear()
    hook.answering.set()
    own_server.start()
    wait_for(lambda: len(hook.received) == 2, 90)
    by_session = {each.json["alert"]["session"]: each for each in hook.received}
    assert by_session.keys() == {"in flight", "unseen"}
    assert by_session["in flight"].body == first.body


@pytest.mark.postgres
def test_four_workers_see_a_tenant_cross_80_percent_and_one_alert_is_retried_under_one_id(new_server, hook):
    server = new_server("postgres")
    for number in range(3):
        log = server.folder / f"worker{number}.log"
        server.processes.append(Process([*BRAKELINE, "worker"], log, env=server.env, cwd=server.folder))
    server.start()
    server.manage("PUT", "tenants", "acme", daily_cap_usd="10")
    add_webhook(server, hook.url)
    hook.status = 500
    for number in range(90):
        server.step(
            "acme", f"s{number % 8}", record=[{"id": f"r{number}", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.10"}]
        )
    wait_for(lambda: hook.received[1:])
    hook.status = 200
    count = "from agents.watch.models import *; print(Alert.objects.count(), Delivery.objects.get().state)"
    wait_for(lambda: server.python(count) == "1 sent", 90)
    assert len({each.headers["webhook-id"] for each in hook.received}) == 1


@pytest.mark.postgres
def test_four_workers_that_find_one_cause_at_the_same_moment_raise_one_alert(new_server):
    race = """
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from agents.watch.alerts import Finding, raise_alerts
from agents.watch.models import Alert
together = Barrier(4)
def find(round):
    together.wait()
    raise_alerts([Finding(Alert(cause=str(round // 4), rule="provider_gap", severity=2))], 2**41)
with ThreadPoolExecutor(4) as workers:
    list(workers.map(find, range(80)))
print(Alert.objects.count())
"""
    assert new_server("postgres").python(f"exec({race!r}, {{}})") == "20"
