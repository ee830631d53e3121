"""Each rule about a tenant, an agent or the ledger: traffic that fires it, and healthy traffic that does not."""

from datetime import date
from random import Random

import msgspec
import pytest

from agents.config import current_config
from agents.hosts.limits import set_limit
from agents.rules.traffic.limits import HostLimits
from agents.watch import tidying, unbooked
from agents.watch.models import Alert, Severity
from console.demo import cast
from ledger.clock import HOUR_MS, MINUTE_MS
from ledger.reconciliation.comparison import Gap


def titles(gate):
    return [alert.title for alert in gate.watch()]


def test_a_cap_warns_at_80_percent_and_is_critical_once_it_refuses(gate):
    gate.caps("1")
    gate.report("0.79")
    assert gate.rules() == []
    gate.report("0.11")
    assert titles(gate) == ["Tenant acme's daily cap is 90% used"]
    for session in "abc":
        assert gate.check(usd="0.20", session=session).verdict == "stop"
    gate.watch()
    gate.report("0.10")
    gate.now_ms += 5 * MINUTE_MS
    assert [(each.severity, each.status) for each in gate.watch()] == [(2, "open"), (3, "open")]


def test_a_caps_alert_passes_at_the_reset_and_the_next_day_has_its_own(gate):
    gate.caps("1")
    gate.report("0.80")
    gate.watch()
    gate.now_ms += 24 * HOUR_MS
    gate.report("0.80")
    assert [alert.status for alert in gate.watch()] == ["resolved", "open"]


def test_a_cap_lowered_for_an_idle_tenant(gate):
    gate.report("2")
    gate.watch()
    gate.caps("20", monthly="2.10")
    assert titles(gate) == ["Tenant acme's monthly cap is 95% used"]


def test_the_shared_cap_belongs_to_no_tenant(gate):
    for number in range(54):
        gate.report("3", tenant=f"invented {number}")
    assert [(alert.rule, alert.tenant) for alert in gate.watch()] == [("cap", None)]


def test_a_tenants_daily_requests_to_a_host_warn_at_80_percent_and_when_refused(gate):
    gate.call()
    set_limit("host", gate.session().tenant, "stats.example", HostLimits(per_day=10), actor="test")
    for number, rules in enumerate([[]] * 7 + [["host"]] * 3 + [["host", "refusal"]] * 2):
        gate.call("http", "stats.example", session=f"restart {number}")
        assert gate.rules() == rules
    gate.now_ms += 12 * HOUR_MS
    assert gate.watch()[0].status == "resolved"


def test_many_sessions_refused_by_one_limit_raise_one_alert(gate):
    gate.caps("1")
    for number in range(5):
        assert gate.check(usd=f"1.{number + 1}", session=f"s{number}").verdict == "stop"
    assert gate.rules() == ["refusal"]


def test_100_calls_to_a_mistyped_model_trip_the_cap_and_raise_one_alert_about_its_price(gate):
    gate.policy(max_cost_usd="1")
    for call in range(100):
        if gate.check(name="gtp-4o", estimate={"input_tokens": 5000}).verdict == "allow":
            gate.record(gate.last_id, usage={"input_tokens": 5000}, useful=True)
        if call % 10 == 0:
            gate.watch()
    assert gate.session().rule == "max_cost_usd"
    assert [each.title for each in gate.watch() if each.rule == "unpriced"] == ["Model gtp-4o has no price"]


def test_a_priced_model_or_a_given_cost_is_not_unpriced(gate):
    gate.use(1000)
    gate.call(name="my-local-model", usd="0.01")
    assert gate.rules() == []


def test_a_standing_alerts_action_reaches_sessions_that_start_later(gate):
    gate.policy(watch={"unpriced_action": "pause"})
    gate.use(100, "priced")
    for session in ("first", "second"):
        gate.now_ms += 5000
        gate.use(100, session, model="gtp-4o")
        assert gate.rules() == ["unpriced"]
    assert [gate.session(each).state for each in ("first", "second", "priced")] == ["paused", "paused", "running"]


def test_provider_spend_that_the_ledger_lacks(gate, monkeypatch):
    unbooked.watch_providers(current_config(), gate.now_ms)
    assert gate.rules() == []
    for nanos in (40 * 10**9, 55 * 10**9):
        gap = Gap("openai", date(2027, 1, 14), nanos, ["gpt-4o"])
        monkeypatch.setattr(unbooked, "missing_spend", lambda gap=gap: [gap])
        unbooked.watch_providers(current_config(), gate.now_ms)
    assert [(each.rule, each.stake) for each in gate.watch()] == [
        ("provider_gap", "$40.00 more than the ledger holds.")
    ]


@pytest.fixture
def settled(gate):
    """An agent whose normal is $6 an hour, in calls of 2,000 tokens."""
    gate.caps("10000")
    gate.now_ms -= 6 * HOUR_MS
    for hour in range(6):
        gate.use(2000, f"history {hour}", calls=200, labels={"version": "1.4"})
        gate.send(f"tools {hour}", record=[{"id": "t", "kind": "tool", "name": "scrape", "cost_usd": "5"}])
        gate.now_ms += HOUR_MS
    return gate


def run_minutes(gate, minutes, traffic):
    for _ in range(2 * minutes):
        traffic(f"at {gate.now_ms}")
        gate.now_ms += 30_000
        gate.survey()
    return list(Alert.objects.order_by("id"))


def test_spend_far_above_the_normal_is_critical_and_passes_when_it_ends(settled):
    assert run_minutes(settled, 5, lambda session: settled.use(2000, session, calls=40)) == []
    (alert,) = run_minutes(settled, 3, lambda session: settled.use(2000, session, calls=400))
    assert (alert.rule, alert.severity, alert.tenant.name) == ("spend_surge", Severity.CRITICAL, "acme")
    assert [each.status for each in run_minutes(settled, 14, lambda session: None)] == ["resolved"]


def test_a_new_agent_is_measured_against_its_tenant_and_a_new_tenant_against_nothing(settled):
    def traffic(session):
        settled.report("3", session, agent="new")
        settled.report("3", session, tenant="new")

    (alert,) = run_minutes(settled, 3, traffic)
    assert (alert.tenant.name, alert.agent) == ("acme", "new")


def test_tokens_a_call_tripling_is_noticed_within_five_minutes(settled):
    assert run_minutes(settled, 4, lambda session: settled.use(2100, session, calls=2)) == []
    (alert,) = run_minutes(settled, 4, lambda session: settled.use(6000, session, calls=2))
    assert alert.title == "Agent default uses 3 times the usual tokens a call"


def test_a_canary_release_shows_beside_a_healthy_one_and_alone_is_paused(settled):
    settled.policy(watch={"token_surge_action": "pause"})

    def traffic(_):
        settled.use(2000, "stable", calls=20, labels={"version": "1.4"})
        settled.use(8000, "canary", calls=2, labels={"version": "1.5"})

    (alert,) = run_minutes(settled, 4, traffic)
    assert alert.title == "Release 1.5 of default uses 4 times the usual tokens a call"
    settled.watch()
    assert (settled.session("canary").state, settled.session("stable").state) == ("paused", "running")


def test_old_alerts_are_forgotten(gate):
    gate.fail()
    gate.watch()
    for age_ms, left in ((tidying.KEEP_ALERTS_MS, 1), (tidying.KEEP_ALERTS_MS + 1, 0)):
        tidying.forget_old(gate.now_ms + age_ms)
        assert Alert.objects.count() == left


def test_the_demos_healthy_agents_raise_nothing(gate):
    cast.set_up()
    choose = Random(7)
    for shift in range(4):
        for number, part in enumerate([*cast.HEALTHY, cast.reviewer(cast.TENANTS[-1])]):
            who = {"session": f"{shift}-{number}", "tenant": part.tenant, "agent": part.agent}
            turn = 0
            for call in part.script(choose):
                turn += call.new_turn
                assert gate.check(call.kind, call.name, args=call.args, turn=turn, **who).verdict == "allow"
                gate.now_ms += round(1000 * call.seconds)
                gate.record(gate.last_id, who["session"], part.tenant, **msgspec.to_builtins(call.outcome))
                gate.work()
            gate.send(finish=True, **who)
            gate.survey()
        assert gate.rules() == []
        gate.now_ms += HOUR_MS
