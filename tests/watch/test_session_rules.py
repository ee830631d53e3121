"""Each rule about one session: traffic that fires it, and healthy traffic that does not."""

import re
from random import Random

import pytest
from django.db import OperationalError, connection
from django.http import QueryDict
from django.test.utils import CaptureQueriesContext

from agents.models import Event, Session
from agents.rules.cadence import steady_pace_ms
from agents.watch import sessions
from agents.watch.models import Alert, Severity
from console.fleet import listing
from ledger.clock import MINUTE_MS
from ledger.models import AuditEntry
from tests.gate.harness import nanos


def test_a_session_at_80_percent_of_its_budget_raises_one_alert_on_its_timeline(gate):
    gate.report("3.99")
    assert gate.rules() == []
    gate.report("0.01")
    (alert,) = gate.watch()
    assert (alert.title, alert.nanos) == ("Session s has used 80% of its $5.00 budget", nanos("4"))
    gate.report("0.50")
    assert gate.watch() == [alert]
    assert Event.objects.get(kind="alert").message.startswith(alert.title)


@pytest.mark.parametrize(
    ("limit", "kind", "words"),
    [
        ("max_steps", "tool", "10 steps"),
        ("max_llm_calls", "llm", "10 model calls"),
        ("max_requests_per_host", "http", "10 requests to lookup"),
    ],
)
def test_80_percent_of_a_quota(gate, limit, kind, words):
    gate.policy(**{limit: 10})
    for _ in range(7):
        gate.call(kind)
    assert gate.rules() == []
    gate.call(kind)
    assert [alert.title for alert in gate.watch()] == [f"Session s has used 80% of its {words}"]


def test_80_percent_of_the_time_limit(gate):
    gate.policy(max_duration_s=100)
    gate.call()
    gate.now_ms += 80_000
    gate.call()
    assert [alert.title for alert in gate.watch()] == ["Session s has used 80% of its 100 seconds"]


def test_a_ban_or_a_quota_of_one_is_not_near_its_limit(gate):
    gate.policy(max_http_calls=0, tools={"send_email": {"max_calls": 1}})
    gate.call("tool", "send_email")
    assert gate.rules() == []


def test_a_raised_limit_is_watched_afresh(gate):
    gate.report("4")
    gate.watch()
    gate.order(limits={"max_cost_nanos": nanos("10")})
    gate.report("4")
    assert gate.rules() == ["near_limit", "near_limit"]


def test_every_trip_raises_an_alert_that_a_resume_resolves(gate):
    gate.policy(max_steps=1)
    for trips in (1, 2):
        while gate.call().verdict != "stop":
            pass
        assert gate.rules() == ["trip"] * trips
        gate.order(state="running", limits={"max_steps": 1 + trips})
    assert {(each.status, each.outcome) for each in gate.watch()} == {("resolved", "The session was stopped.")}


def test_a_trip_that_commits_after_a_later_one_is_not_missed(gate):
    gate.policy(max_steps=0)
    gate.check(session="slow")
    gate.check(session="quick")
    late = Event.objects.get(session__key="slow")
    Event.objects.filter(id=late.id).delete()
    assert gate.rules() == ["trip"]
    late.save()
    assert [alert.session_key for alert in gate.watch()] == ["quick", "slow"]


def test_a_trip_in_shadow_mode_is_critical_and_no_action_is_taken(gate):
    gate.policy(mode="shadow", watch={"cost_at_usd": "1", "cost_action": "kill", "near_limit_severity": "off"})
    gate.report("6")
    by_rule = {alert.rule: alert for alert in gate.watch()}
    assert by_rule.keys() == {"unstopped", "cost"}
    assert by_rule["unstopped"].severity == Severity.CRITICAL
    assert by_rule["cost"].outcome.endswith("since the policy is in shadow mode. It would kill otherwise.")
    assert gate.session().state == "running"


def test_a_shadow_loop_is_never_said_to_be_stopped_and_killing_it_resolves_its_alert(gate):
    gate.policy(mode="shadow")
    for number in range(12):
        gate.call(usd="0.001", args={"turn": number})
        gate.call("tool", "search_kb", args={"query": number}, result=[])
    (alert,) = gate.watch()
    assert (alert.rule, alert.status) == ("unstopped", "open")
    assert "stopped" not in alert.detail and "warnings" not in alert.detail
    gate.order(state="killed")
    assert [each.status for each in gate.watch()] == ["resolved"]


def test_a_limit_set_below_what_was_spent_raises_the_trip_alone(gate):
    gate.report("1")
    gate.order(limits={"max_cost_nanos": nanos("0.10")})
    assert gate.rules() == ["trip"]


def test_an_observed_session_is_neither_acted_on_nor_silent(gate):
    gate.policy(watch={"steps_at": 1, "steps_action": "kill", "expected_duration_s": 60})
    gate.report("0.01")
    Session.objects.update(observed=True)
    gate.now_ms += 5 * MINUTE_MS
    (alert,) = gate.watch()
    assert (alert.rule, gate.session().state) == ("steps", "running")
    assert "only observed" in alert.outcome


def test_five_failures_in_the_last_ten_calls(gate):
    for _ in range(3):
        gate.fail(calls=4)
        assert gate.rules() == []
        for _ in range(6):
            gate.call("tool")
    gate.fail(calls=5)
    (alert,) = gate.watch()
    assert alert.detail.startswith("5 of its last 10 calls failed.")
    gate.send(finish=True)
    assert [(each.status, each.handled_by) for each in gate.watch()] == [("resolved", "")]


@pytest.mark.parametrize(("jitter", "rules"), [(0.05, ["cadence"]), (0.6, [])])
def test_a_machines_pace_shows_at_the_fiftieth_interval(gate, jitter, rules):
    choose = Random(1)
    for call in range(51):
        if call == 50:
            assert gate.rules() == []
        gate.now_ms += round(1200 * choose.uniform(1 - jitter, 1 + jitter))
        gate.call("http", "stats.example")
    assert gate.rules() == rules


def page_through(gate, pages, *, in_a_tool=False):
    """One request every 1.2 s or so, each answered 200 with a new page."""
    choose = Random(pages.start)
    for page in pages:
        gate.now_ms += choose.randint(1150, 1250)
        calls = [("tool", "fetch_page")] * in_a_tool + [("http", "stats.example")]
        for kind, name in calls:
            gate.now_ms += choose.randint(2, 20)
            assert gate.check(kind, name, id=f"{kind} {page}", args={"page": page}).verdict == "allow"
        rows = [choose.random() for _ in range(3)]
        gate.send(record=[{"id": f"{kind} {page}", "status": 200, "result": rows} for kind, _ in calls])


@pytest.mark.parametrize("in_a_tool", [False, True])
def test_a_flood_that_never_gets_a_429_is_flagged_in_its_first_minute(gate, client_as, in_a_tool):
    gate.policy(mode="shadow")
    page_through(gate, range(51), in_a_tool=in_a_tool)
    (alert,) = gate.watch()
    assert (alert.rule, alert.severity) == ("cadence", 2)
    assert re.match(r"Its last 50 calls came 1\.2\d? s apart", alert.detail)
    client = client_as()
    (row,) = listing.load(client.user, QueryDict())["urgent"]
    assert (row.concern.label, row.unbraked) == ("Machine pace", True)
    client.post(f"/alerts/{alert.id}/acknowledge/")
    assert not listing.load(client.user, QueryDict())["urgent"]


def test_a_150_page_download_gets_one_warning_that_ends_with_it(gate):
    for first in range(0, 150, 30):
        page_through(gate, range(first, first + 30))
        gate.watch()
    gate.send(finish=True)
    found = [(each.rule, each.severity, each.action, each.status) for each in gate.watch()]
    assert (found, gate.session().state) == ([("cadence", 2, "notify", "resolved")], "finished")


@pytest.mark.parametrize("together", [1, 2, 3, 10, 60])
def test_calls_sent_together_after_a_models_uneven_thinking_have_no_pace(together):
    choose = Random(together)
    for _ in range(200):
        gaps = [choose.randint(0, 9) if call % together else choose.randint(1000, 4000) for call in range(50)]
        assert steady_pace_ms(gaps) is None


def test_context_near_the_models_window(gate):
    gate.use(100_000)
    gate.use(110_000, "roomy", model="gpt-4.1")
    assert gate.rules() == []
    gate.use(110_000)
    assert [alert.title for alert in gate.watch()] == ["Session s has filled 85% of its context"]


def test_a_ten_minute_step_is_healthy_and_a_dead_agent_is_silent_until_it_is_heard(gate):
    gate.call(session="waiting for its user")
    gate.check("tool", "render_video")
    gate.now_ms += 10 * MINUTE_MS
    assert gate.rules() == []
    gate.now_ms += MINUTE_MS
    (alert,) = gate.watch()
    assert alert.detail == "No word for 11 min, and a call still open. It last called render_video."
    gate.now_ms += 10 * MINUTE_MS
    assert [each.status for each in gate.watch()] == ["open"]
    gate.now_ms += 1
    gate.record(gate.last_id, result="done")
    assert [each.status for each in gate.watch()] == ["resolved"]


def test_a_parent_is_not_silent_while_a_sub_agent_works_nor_is_a_paused_session(gate):
    gate.check("tool", "delegate")
    gate.check("tool", session="held")
    gate.order("held", "paused")
    gate.call(session="child", parent="s")
    gate.now_ms += 12 * MINUTE_MS
    gate.call(session="grandchild", parent="child")
    assert gate.rules() == []


def test_quiet_past_the_expected_time(gate):
    gate.policy(watch={"expected_duration_s": 300})
    for session in ("quiet", "busy", "done"):
        gate.call(session=session)
    gate.send("done", finish=True)
    gate.now_ms += 4 * MINUTE_MS
    assert gate.rules() == []
    gate.now_ms += MINUTE_MS
    gate.call(session="busy")
    assert [(alert.rule, alert.session_key) for alert in gate.watch()] == [("silence", "quiet")]


def test_the_support_preset_notifies_at_15_steps(gate):
    gate.policy(preset="support")
    for _ in range(14):
        gate.call("tool")
    assert gate.rules() == []
    gate.call("tool")
    assert (gate.rules(), gate.call("tool").verdict) == (["steps"], "allow")


def test_the_support_preset_wraps_up_at_30000_tokens_with_one_closing_answer(gate):
    gate.policy(preset="support")
    gate.use(29_999)
    assert gate.rules() == []
    gate.use(1)
    assert [alert.outcome for alert in gate.watch()] == ["The session was told to wrap up."]
    assert [gate.call(kind).verdict for kind in ("tool", "llm", "llm")] == ["skip", "allow", "stop"]


@pytest.mark.parametrize("each_usd", ["1", "0.90"])
def test_the_support_preset_pages_and_kills_at_5_dollars_even_if_the_gate_stops_just_short(gate, each_usd):
    gate.policy(preset="support")
    while gate.call(usd=each_usd).verdict == "allow":
        pass
    gate.watch()
    alert = Alert.objects.get(rule="cost")
    assert (alert.severity, alert.outcome) == (Severity.CRITICAL, "The session was killed.")
    assert gate.check().message == "A watcher killed this session. Session s reached its threshold of $5.00."


def test_the_strongest_action_wins(gate):
    gate.policy(watch={"steps_at": 5, "steps_action": "kill", "failures_action": "pause"})
    gate.fail()
    assert [alert.outcome for alert in gate.watch()] == ["The session was killed."] * 2
    assert list(AuditEntry.objects.filter(actor="watcher").values_list("action", flat=True)) == ["session.kill"]


def test_a_pause_holds_once_and_never_softens_a_stop(gate):
    gate.policy(watch={"failures_action": "pause"})
    gate.fail()
    gate.fail("spent")
    gate.report("5", "spent")
    gate.watch()
    assert (gate.session().state, gate.session("spent").state) == ("paused", "stopped")
    gate.order(state="running")
    gate.fail()
    gate.watch()
    assert gate.session().state == "running"


def test_a_rule_can_be_turned_off(gate):
    gate.policy(max_steps=3, watch={"failures_severity": "off", "trip_severity": "off"})
    gate.fail()
    assert (gate.rules(), gate.session().state) == ([], "stopped")


def test_a_lost_database_leaves_the_sessions_to_be_watched_again(gate, monkeypatch):
    def lost(*_):
        raise OperationalError("the connection is lost")

    gate.fail()
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(sessions, "raise_alerts", lost)
        gate.work()
    assert gate.rules() == ["failures"]


def test_queries_do_not_grow_with_the_sessions_in_a_batch(gate):
    def queries(count):
        for number in range(count):
            gate.fail(f"{count}-{number}", tenant=f"tenant {number % 5}")
        with CaptureQueriesContext(connection) as captured:
            gate.work()
        return len(captured)

    queries(1)
    assert queries(2) == queries(40)
    assert Alert.objects.count() == 43
