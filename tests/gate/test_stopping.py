import pytest

from agents.controls import lift_standing_order, place_standing_order
from agents.models import Event, StandingOrder, Step
from ledger.models import AuditEntry, Tenant
from tests.gate.harness import nanos


def verdicts(gate, *kinds, **fields):
    return [gate.call(kind, **fields).verdict for kind in kinds]


@pytest.mark.parametrize("kinds", [("llm", "tool"), ("tool", "llm")])
def test_a_step_limit_counts_down_ends_in_an_answer_and_can_be_raised(gate, kinds):
    gate.policy(max_steps=12)
    replies = [gate.call(kind) for kind in kinds * 6]
    assert [reply.message for reply in replies[:10]] == [None] * 10
    assert "1 remains" in replies[10].message
    assert "0 remain" in replies[11].message
    assert gate.call("tool").verdict == "skip"
    closing = gate.call("llm")
    assert (closing.verdict, closing.layer) == ("allow", "L2")
    gate.work()
    assert gate.session().state == "running"
    assert verdicts(gate, "tool", "llm") == ["stop", "stop"]
    gate.order(limits={"max_steps": 20})
    assert verdicts(gate, "tool", "llm") == ["allow", "allow"]


def test_no_closing_call_is_given_when_nothing_is_unread(gate):
    gate.policy(max_steps=2)
    assert verdicts(gate, "tool", "llm", "llm") == ["allow", "allow", "stop"]


def test_the_closing_call_must_still_be_paid_for(gate):
    gate.policy(max_steps=1, max_cost_usd="1")
    gate.call("tool", usd="0.90")
    assert gate.check(usd="0.20").layer == "L3"


def test_four_parallel_calls_with_room_for_two_all_get_a_reply(gate):
    gate.policy(max_steps=2)
    replies = gate.batch(*({"check": {"id": name, "kind": "tool", "name": name}} for name in "abcd"))
    assert [reply.verdict for reply in replies] == ["allow", "allow", "skip", "skip"]


def test_five_skips_at_most(gate):
    gate.policy(max_steps=1)
    assert verdicts(gate, *["tool"] * 7) == ["allow"] + ["skip"] * 5 + ["stop"]


def test_a_hosts_quota_spares_other_hosts_and_ignores_letter_case(gate):
    gate.policy(max_requests_per_host=2)
    hosts = ["api.example", "API.Example", "api.example", "other.example"]
    assert [gate.call("http", host).verdict for host in hosts] == ["allow", "allow", "skip", "allow"]


def test_a_new_turn_restarts_turn_limits_but_lifts_no_stop(gate):
    gate.policy(preset="chat")
    assert verdicts(gate, *["tool"] * 11, "llm", turn=1) == ["allow"] * 10 + ["skip", "allow"]
    assert verdicts(gate, *["tool"] * 16, turn=2) == ["allow"] * 10 + ["skip"] * 5 + ["stop"]
    assert verdicts(gate, "llm", turn=3) == ["stop"]


def test_research_is_paced_at_30_a_minute(gate):
    gate.policy(preset="research")
    for _ in range(30):
        assert gate.call("tool").verdict == "allow"
        gate.now_ms += 1000
    reply = gate.call("http", "api.example")
    assert (reply.verdict, reply.retry_after_ms) == ("wait", 30_000)
    gate.now_ms += 30_000
    assert verdicts(gate, "tool", "tool") == ["allow", "wait"]


def test_limits_for_one_tool_and_for_consecutive_calls(gate):
    gate.policy(tools={"pay": {"max_calls": 1}}, max_consecutive_calls=2)
    names = ["pay", "pay", "read", "read", "read", "list", "read"]
    expected = ["allow", "skip", "allow", "allow", "skip", "allow", "allow"]
    assert [gate.call("tool", name).verdict for name in names] == expected


def test_a_time_limit_winds_down_and_a_worker_ends_it(gate):
    gate.policy(max_duration_s=60)
    gate.call("tool")
    gate.now_ms += 60_000
    assert verdicts(gate, "tool", "llm") == ["skip", "allow"]
    gate.work()
    gate.now_ms += 60_000
    gate.work()
    assert (gate.session().state, gate.session().rule) == ("stopped", "max_duration_s")


def test_pause_resume_and_a_final_kill(gate):
    gate.call()
    gate.order(state="paused")
    assert gate.session().order_seen_ms == 0
    paused = gate.check()
    assert (paused.verdict, paused.layer, paused.state) == ("wait", "operator", "paused")
    assert gate.session().order_seen_ms
    gate.order(state="running")
    assert gate.check(usd="1", id="flying").verdict == "allow"
    gate.order(state="killed")
    assert gate.order(state="running") == []
    assert gate.check().verdict == "stop"
    assert gate.record("flying", cost_usd="0.70").state == "killed"
    assert gate.money() == ("0.70", "0.00")
    actions = AuditEntry.objects.filter(session_id=gate.session().id).order_by("id").values_list("action", flat=True)
    assert list(actions) == ["session.pause", "session.resume", "session.kill"]


def test_a_finished_session_reopens_with_its_counters(gate):
    gate.call(usd="1")
    assert gate.send(finish=True).state == "finished"
    assert gate.report("1").state == "finished"
    reply = gate.check(usd="1")
    assert (reply.state, reply.remaining.session_usd) == ("running", "2.00")


def test_finishing_lifts_no_stop(gate):
    gate.call(usd="5")
    gate.check()
    assert gate.send(finish=True).state == "stopped"


def test_a_policy_can_pause_for_a_person(gate):
    gate.policy(max_cost_usd="1", on_trip={"L3": "pause"})
    gate.call(usd="1")
    reply = gate.check(usd="1")
    assert (reply.verdict, reply.layer, reply.state) == ("wait", "L3", "paused")
    gate.order(limits={"max_cost_nanos": nanos("2")})
    assert gate.check(usd="1").verdict == "allow"


def test_shadow_mode_records_verdicts_but_orders_and_tenant_caps_hold(gate):
    gate.policy(mode="shadow", max_steps=1, max_cost_usd="1")
    replies = [gate.call("tool", usd="1") for _ in range(3)]
    assert {(reply.verdict, reply.message) for reply in replies} == {("allow", None)}
    assert list(Step.objects.order_by("seq").values_list("shadow", flat=True)) == ["", "stop", "stop"]
    gate.work()
    assert gate.session().state == "running"
    verdicts = Event.objects.exclude(kind="alert").values_list("kind", "layer")
    assert sorted(verdicts) == [("shadow", "L2"), ("shadow", "L3")]
    gate.caps("3")
    assert gate.check().layer == "L4"
    gate.caps("20")
    gate.order(limits={"max_cost_nanos": nanos("3")})
    assert gate.check().layer == "L3"


def test_a_note_reaches_the_model_once(gate):
    gate.call()
    gate.order(note="Use the cached answer.")
    assert "Use the cached answer." in gate.check(id="a").message
    assert "Use the cached answer." in gate.check(id="a").message
    assert gate.check().message is None


def test_wrapping_up_refuses_tools_and_allows_one_answer(gate):
    gate.call("tool")
    gate.order(wrap_up="It has gone on too long.")
    assert verdicts(gate, "tool", "llm", "llm") == ["skip", "allow", "stop"]
    gate.order(state="running")
    assert verdicts(gate, "tool") == ["allow"]


def test_a_standing_pause_on_a_label_catches_later_sessions_and_their_sub_agents(gate):
    gate.call(session="early", labels={"version": "1.4"})
    order = place_standing_order(StandingOrder(action="pause", label_key="version", label_value="1.4", author="t"))
    gate.work()
    assert gate.session("early").state == "paused"
    assert gate.check(session="late", labels={"version": "1.4"}).verdict == "wait"
    assert gate.check(session="child", parent="late").verdict == "wait"
    assert gate.check(session="spared", labels={"version": "1.3"}).verdict == "allow"
    lift_standing_order(order, actor="t")
    gate.work()
    assert {gate.session(key).state for key in ("early", "late", "child")} == {"running"}


def test_lifting_a_standing_kill_revives_nothing(gate):
    gate.call()
    order = place_standing_order(StandingOrder(action="kill", tenant=Tenant.objects.get(), author="t"))
    assert gate.check().state == "killed"
    assert gate.check(tenant="other").verdict == "allow"
    lift_standing_order(order, actor="t")
    assert (gate.check().verdict, gate.check(session="new").verdict) == ("stop", "allow")


def test_a_standing_cap_only_lowers_and_a_standing_note_comes_once(gate):
    place_standing_order(StandingOrder(action="cap", max_cost_nanos=nanos("1"), max_steps=9999, author="t"))
    place_standing_order(StandingOrder(action="note", note="Search is down.", author="t"))
    first = gate.check("tool")
    assert (first.remaining.session_usd, first.remaining.steps) == ("1.00", 499)
    assert "Search is down." in first.message
    assert gate.check("tool").message is None
