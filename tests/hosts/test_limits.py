"""The shared limits at the gate, on a clock that the test sets."""

import heapq
import itertools
from bisect import bisect_left
from collections import Counter

import pytest

from agents.hosts import tasks
from agents.hosts.limits import set_limit
from agents.hosts.models import Meter, Scope
from agents.rules.traffic.limits import ApiLimits, EndpointLimit, HostLimits
from ledger import clock
from ledger.tenants import get_or_create_tenant
from tests.gate.harness import at
from tests.hosts.api import page

HOST = "stats.example"
_numbers = itertools.count()


def limit(name=HOST, tenant="acme", **limits):
    set_limit(Scope.HOST, tenant and get_or_create_tenant(tenant), name, HostLimits(**limits), actor="test")


def ask(gate, session="s", host=HOST, path="/", method="GET", kind="http", tenant="acme", **outcome):
    """Checks a request for a new page and, if it is allowed, records its answer."""
    number = next(_numbers)
    check = {"id": str(number), "kind": kind, "name": host, "method": method, "path": path, "args": {"page": number}}
    reply = gate.send(session, tenant=tenant, check=check)
    if reply.verdict == "allow":
        gate.record(str(number), session, tenant, **{"status": 200, "result": page(number), **outcome})
    return reply


def patiently(gate, session, **options):
    while (reply := ask(gate, session, **options)).verdict == "wait":
        gate.now_ms += reply.retry_after_ms
    return reply


def busiest_minute(times_ms):
    return max(bisect_left(times_ms, start + 60_000) - place for place, start in enumerate(times_ms))


def test_a_task_restarted_100_times_stays_within_the_hosts_day(gate):
    times_ms, per_session, rules = [], Counter(), set()
    for restart in range(100):
        while (reply := patiently(gate, f"try-{restart}")).verdict != "stop":
            if reply.verdict == "allow":
                times_ms.append(gate.now_ms)
                per_session[restart] += 1
        rules.add(reply.rule)
    assert (len(times_ms), max(per_session.values()), busiest_minute(times_ms)) == (2000, 200, 300)
    assert rules == {"max_requests_per_host", "host_per_day"}
    assert (reply.layer, reply.state) == ("L4", "running") and "2027-01-16T00:00:00Z" in reply.message
    gate.now_ms = at("2027-01-16T00:00:00Z")
    assert ask(gate, "try-99").verdict == "allow"


def test_a_task_restarted_100_times_stays_within_the_tenants_dollars(gate):
    for restart in range(100):
        while gate.call("llm", usd="1", session=f"try-{restart}").verdict == "allow":
            ask(gate, f"try-{restart}")
    assert gate.today() == ("20.00", "0.00")
    assert ask(gate, "one more").layer == "L4"


def test_agents_of_any_speed_share_a_limit_evenly(gate):
    limit(per_minute=60)
    began_ms, served = gate.now_ms, []
    due = [(began_ms, agent) for agent in range(10)]
    while (turn := heapq.heappop(due))[0] < began_ms + 5 * 60_000:
        gate.now_ms, agent = turn
        reply = ask(gate, f"agent-{agent}")
        served += [turn] * (reply.verdict == "allow")
        heapq.heappush(due, (gate.now_ms + (reply.retry_after_ms or 0) + 1 + 100 * agent, agent))
    shares = Counter(agent for at_ms, agent in served if at_ms > began_ms + 60_000)
    assert busiest_minute([at_ms for at_ms, _ in served]) == 60
    assert len(shares) == 10 and min(shares.values()) >= 22


def test_a_waiter_that_never_returns_holds_up_nobody_for_long(gate):
    limit(per_minute=2)
    began_ms = gate.now_ms
    assert [ask(gate, name).verdict for name in "abc"] == ["allow", "allow", "wait"]
    assert patiently(gate, "d").verdict == "allow"
    assert gate.now_ms - began_ms < 95_000


def test_a_session_has_a_bucket_of_its_own(gate):
    limit(session_per_minute=2)
    assert [ask(gate, name).rule for name in "aaab"] == [None, None, "session_per_minute", None]


def test_all_tenants_can_share_one_limit(gate):
    set_limit(Scope.SHARED, None, "*.example", ApiLimits(per_day=3), actor="test")
    assert [ask(gate, tenant=name).rule for name in "abcd"] == [None, None, None, "shared_host_per_day"]


def test_a_429_slows_only_those_who_share_the_limit(gate):
    ask(gate, status=429)
    assert [ask(gate, "other", tenant=name).verdict for name in ("acme", "b")] == ["wait", "allow"]
    set_limit(Scope.SHARED, None, HOST, ApiLimits(per_minute=100), actor="test")
    ask(gate, tenant="c", status=429)
    assert ask(gate, tenant="d").rule == "slow_down"


def test_429s_with_no_retry_after_pause_for_5_15_and_45_seconds(gate):
    pauses_ms = []
    for number in range(4):
        patiently(gate, f"s{number}", status=429)
        pauses_ms.append(ask(gate, f"s{number + 1}").retry_after_ms)
    assert pauses_ms == [5000, 15_000, 45_000, 45_000]


def test_a_long_retry_after_is_a_skip_and_not_a_wait(gate):
    ask(gate, status=429, retry_after_ms=3_600_000)
    reply = ask(gate, "other")
    assert reply.verdict == "skip" and "13:00:00Z" in reply.message


@pytest.mark.parametrize("path", ["/export", "/Export/all", "//export/", "/x/../export", "/%65xport?a=1"])
def test_a_heavy_endpoint_is_limited_in_any_spelling(gate, path):
    limit(endpoints=[EndpointLimit(path="/export", method="get", per_day=1)])
    ask(gate, path="/export")
    reply = ask(gate, path=path)
    assert (reply.verdict, reply.rule) == ("skip", "endpoint_per_day")
    assert (ask(gate, path="/exports").verdict, ask(gate, path=path, method="PUT").verdict) == ("allow", "allow")


@pytest.mark.parametrize(
    "host",
    ["STATS.example", "stats.example.", "stats.example:443", "stats.example.:80", "https://stats.example/rows?page=2"],
)
def test_another_spelling_of_a_host_has_no_quota_of_its_own(gate, host):
    limit(per_day=1)
    ask(gate)
    assert ask(gate, host=host).rule == "host_per_day"


def test_the_most_exact_name_wins_and_then_the_tenants_own(gate):
    for name, tenant, per_day in [("*", None, 0), ("*.example", "acme", 1), (HOST, None, 2), (HOST, "b", 3)]:
        limit(name, tenant, per_day=per_day)
    where = [("other.test", "acme"), ("a.example", "acme"), (HOST, "acme"), (HOST, "b")]
    allowed = [sum(ask(gate, host=host, tenant=who).verdict == "allow" for _ in range(4)) for host, who in where]
    assert allowed == [0, 1, 2, 3]


def test_the_day_is_the_tenants_own(gate):
    gate.caps("20", timezone="Asia/Shanghai")
    limit(per_day=1)
    gate.now_ms = at("2027-01-15T15:59:59Z")
    assert [ask(gate).verdict for _ in range(2)] == ["allow", "stop"]
    gate.now_ms += 1000
    assert ask(gate).verdict == "allow"


def test_requests_that_never_asked_count_too(gate):
    limit(per_day=2)
    gate.send(record=[{"id": name, "kind": "http", "name": HOST, "status": 200} for name in "abab"])
    assert ask(gate).rule == "host_per_day"
    assert Meter.objects.get().used == 2


def test_shadow_mode_spares_no_host(gate):
    gate.policy(mode="shadow")
    limit(per_day=1)
    assert [ask(gate).verdict for _ in range(2)] == ["allow", "stop"]


@pytest.mark.parametrize("kind", ["http", "tool"])
def test_a_circuit_opens_at_five_failures_in_a_row_and_takes_one_probe(gate, kind):
    for number, status in enumerate([503, 503, 503, 503, 404, 500, 502, 503, 504, 500]):
        assert ask(gate, f"s{number}", kind=kind, status=status).verdict == "allow"
    reply = ask(gate, kind=kind)
    assert (reply.rule, reply.retry_after_ms) == ("circuit_open", 30_000)
    gate.now_ms += 30_000
    assert gate.check(kind, HOST, session="probe").verdict == "allow"
    assert ask(gate, kind=kind).rule == "circuit_open"
    gate.record(gate.last_id, "probe", status=200)
    assert [ask(gate, name, kind=kind).verdict for name in "ab"] == ["allow", "allow"]


def test_one_sessions_bad_requests_hold_back_only_that_session(gate):
    limit(circuit_failures=2)
    for _ in range(2):
        ask(gate, status=500)
    assert [ask(gate, name).verdict for name in ("s", "other")] == ["wait", "allow"]


def test_a_lasting_outage_tells_agents_to_go_on_without(gate):
    verdicts = [patiently(gate, f"s{number}", status=503).verdict for number in range(11)]
    assert verdicts == ["allow"] * 9 + ["skip"] * 2


def test_idle_meters_are_forgotten(gate):
    limit(session_per_minute=5)
    gate.now_ms = clock.now_ms() - 72 * clock.HOUR_MS
    ask(gate)
    tasks.forget_idle()
    assert list(Meter.objects.values_list("name", "caller")) == [(HOST, "")]
