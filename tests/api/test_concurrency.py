"""Caps and bookings under real concurrency, restarts and crashes."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest
import redis

from tests.support.processes import wait_for
from tests.support.server import unique


def check(id, usd="0.10"):
    return {"id": id, "kind": "llm", "name": "gpt-4o", "estimate": {"cost_usd": usd}}


def record(id, usd):
    return [{"id": id, "kind": "llm", "name": "gpt-4o", "cost_usd": usd}]


def together(server, bodies):
    """Posts all at once, over both web processes, asking again when told to."""
    urls, key = (server.url, server.second_url), server.agent_key

    def post(numbered):
        number, body = numbered
        return wait_for(
            lambda: (reply := server.post_steps(body, key, urls[number % 2])).status_code != 503 and [reply]
        )[0]

    with ThreadPoolExecutor(len(bodies)) as pool:
        return [response.json() for response in pool.map(post, enumerate(bodies))]


@pytest.mark.parametrize("scope", ["session", "tenant"])
def test_exactly_ten_of_64_simultaneous_checks_fit(server, tenant, scope):
    agent = unique()
    if scope == "session":
        server.manage("PUT", "policies", agent, max_cost_usd="1")
    else:
        server.manage("PUT", "tenants", tenant, daily_cap_usd="1")
    bodies = [
        {"tenant": tenant, "agent": agent, "session": "s" if scope == "session" else f"s{n}", "check": check(f"c{n}")}
        for n in range(64)
    ]
    assert Counter(reply["verdict"] for reply in together(server, bodies)) == {"allow": 10, "wait": 54}
    assert server.manage("GET", "tenants", tenant)["held_usd"] == "1.00"


def test_one_record_sent_five_times_is_booked_once(server, tenant):
    body = {"tenant": tenant, "session": "s", "record": record("a", "0.25")}
    for times in (2, 1, 1, 1):
        together(server, [body] * times)
    assert server.session(tenant, "s")["spent_usd"] == "0.25"
    assert server.manage("GET", "tenants", tenant)["spent_today_usd"] == "0.25"


def test_kill_9_loses_no_acknowledged_record_and_revives_no_budget(own_server):
    server, key, acknowledged = own_server, own_server.agent_key, set()
    server.step("acme", "spent", record=record("a", "5"))

    def send(number):
        with contextlib.suppress(httpx.TransportError):
            body = {"tenant": "busy", "session": "s", "record": record(f"r{number}", "0.01")}
            if server.post_steps(body, key).status_code == 200:
                acknowledged.add(number)

    with ThreadPoolExecutor(16) as pool:
        pool.map(send, range(700))
        wait_for(lambda: len(acknowledged) >= 300)
        server.kill()
    if server.redis_url:
        redis.Redis.from_url(server.redis_url).flushdb()
    server.start()
    assert server.session("busy", "s")["steps"] >= len(acknowledged)
    while missing := set(range(1000)) - acknowledged:
        with ThreadPoolExecutor(16) as pool:
            pool.map(send, missing)
    session = server.session("busy", "s")
    assert (session["steps"], session["spent_usd"]) == (1000, "10.00")
    assert server.step("acme", "spent", check=check("b"))["verdict"] == "stop"
    server.run("verify")


def test_a_locked_tenant_stalls_no_other(new_server):
    server = new_server("postgres")
    for tenant in ("locked", "free"):
        server.step(tenant, "s")
    with psycopg.connect(server.database_url) as blocker:
        blocker.execute("SELECT 1 FROM ledger_tenant WHERE name = 'locked' FOR UPDATE")
        bodies = [{"tenant": tenant, "session": "s", "check": check("a")} for tenant in ("locked", "free")]
        locked, free = server.post_steps(bodies).json()
        assert (locked["status"], free["verdict"]) == (503, "allow")
        assert server.post_steps(bodies[0]).headers["Retry-After"] == "1"
    assert server.step("locked", "s", check=check("a"))["verdict"] == "allow"
