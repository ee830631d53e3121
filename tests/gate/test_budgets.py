import pytest

from agents.models import Step
from ledger import installation, tenants
from ledger.clock import MINUTE_MS
from ledger.models import Rollup
from tests.gate.harness import at, nanos

GPT = {"input_tokens": 1000, "output_tokens": 100}


def test_a_cap_may_be_reached_exactly_and_then_refuses_free_calls_too(gate):
    gate.policy(max_cost_usd="1")
    assert [gate.call(usd="0.10").verdict for _ in range(10)] == ["allow"] * 10
    reply = gate.check("tool")
    assert (reply.verdict, reply.layer, reply.state) == ("stop", "L3", "stopped")
    assert "$1.00 of $1.00" in reply.message
    assert reply.closing_message


def test_holds_make_a_check_wait_until_they_settle(gate):
    gate.policy(max_cost_usd="10")
    for number in range(5):
        assert gate.check(usd="2", id=f"h{number}").verdict == "allow"
    waiting = gate.check(usd="2", id="sixth")
    assert (waiting.verdict, waiting.rule, waiting.state) == ("wait", "holds", "running")
    assert waiting.retry_after_ms > 0
    assert gate.session().steps == 5
    for number in range(5):
        gate.record(f"h{number}", cost_usd="0.10")
    assert gate.check(usd="2", id="sixth").verdict == "allow"


def test_an_abandoned_hold_is_estimated_until_a_late_record_replaces_it(gate):
    gate.check(usd="0.60", id="a")
    gate.now_ms += 15 * MINUTE_MS - 1
    gate.work()
    assert gate.money() == ("0.00", "0.60")
    gate.now_ms += 1
    gate.work()
    assert gate.money() == gate.today() == ("0.60", "0.00")
    assert Step.objects.get().basis == "estimated"
    for _ in range(2):
        gate.record("a", cost_usd="0.20")
    assert gate.money() == gate.today() == ("0.20", "0.00")
    assert dict(Rollup.objects.values_list("basis", "cost_nanos")) == {"estimated": 0, "reported": nanos("0.20")}


def test_a_younger_hold_outlives_an_older_one(gate):
    gate.check(usd="1")
    gate.now_ms += 10 * MINUTE_MS
    gate.check(usd="2")
    gate.now_ms += 6 * MINUTE_MS
    gate.work()
    assert gate.money() == ("1.00", "2.00")
    gate.now_ms += 10 * MINUTE_MS
    gate.work()
    assert gate.money() == ("3.00", "0.00")


def test_a_call_too_large_for_a_mostly_free_budget_leaves_the_session_running(gate):
    reply = gate.check(usd="6")
    assert (reply.verdict, reply.layer, reply.state) == ("stop", "L3", "running")
    gate.call(usd="3")
    assert gate.check(usd="2.01").state == "stopped"


def test_a_record_is_booked_above_its_estimate(gate):
    gate.check(usd="0.10", id="a")
    assert gate.record("a", cost_usd="7").remaining.session_usd == "0.00"
    assert gate.money() == ("7.00", "0.00")


@pytest.mark.parametrize("ending", [{"status": 500, "error": True}, {"status": 429}, {"ran": False}])
def test_a_call_that_the_provider_refused_or_that_never_ran_costs_nothing(gate, ending):
    for _ in range(20):
        assert gate.check(estimate={"input_tokens": 5000}).verdict == "allow"
        gate.record(gate.last_id, **ending)
    assert gate.money() == gate.today() == ("0.00", "0.00")
    assert (gate.session().steps, gate.session().tokens) == (20, 0)


@pytest.mark.parametrize("ending", [{}, {"error": True}, {"usage": {}}])
def test_missing_usage_and_timeouts_are_booked_at_the_estimate(gate, ending):
    gate.check(estimate={"input_tokens": 1000, "max_output_tokens": 100}, id="a")
    gate.record("a", **ending)
    assert gate.money() == ("0.0035", "0.00")
    assert Step.objects.get().basis == "estimated"
    gate.record("a", usage={"input_tokens": 1000, "output_tokens": 10})
    assert gate.money() == ("0.0026", "0.00")
    assert Step.objects.get().basis == "reported"


def test_a_model_call_with_no_estimate_holds_a_default_and_then_the_last_cost(gate):
    gate.check(id="a")
    assert gate.money() == ("0.00", "0.015")
    gate.record("a", usage=GPT)
    gate.check()
    assert gate.money() == ("0.0035", "0.0035")


def test_an_unknown_model_is_never_free(gate):
    gate.policy(max_cost_usd="1")
    verdicts = []
    for _ in range(100):
        verdicts.append(gate.check(name="gtp-4o", estimate={"input_tokens": 1000, "max_output_tokens": 100}).verdict)
        if verdicts[-1] == "allow":
            gate.record(gate.last_id, usage=GPT)
    assert verdicts[-1] == "stop"
    assert set(Step.objects.values_list("basis", flat=True)) == {"fallback"}


def test_output_is_clamped_to_what_the_budget_can_pay_for(gate):
    gate.policy(max_cost_usd="0.10")
    large = {"input_tokens": 4000, "max_output_tokens": 100_000}
    assert gate.check(estimate=large).verdict == "stop"
    reply = gate.check(estimate=large | {"can_clamp": True}, id="a")
    assert (reply.verdict, reply.max_output_tokens) == ("allow", 9000)
    assert gate.check(estimate=large | {"can_clamp": True}, id="a").max_output_tokens == 9000
    assert gate.money() == ("0.00", "0.10")


def test_the_token_budget_clamps_too(gate):
    gate.policy(max_tokens=5000)
    assert (
        gate.check(estimate={"input_tokens": 4000, "max_output_tokens": 8000, "can_clamp": True}).max_output_tokens
        == 1000
    )


@pytest.mark.parametrize(("asked", "verdict"), [(5000, "stop"), (256, "stop"), (255, "allow")])
def test_fewer_than_256_tokens_are_granted_only_on_request(gate, asked, verdict):
    gate.policy(max_cost_usd="0.00255")
    reply = gate.check(estimate={"input_tokens": 0, "max_output_tokens": asked, "can_clamp": True})
    assert (reply.verdict, reply.max_output_tokens) == (verdict, None)


def test_a_tenant_refusal_changes_no_session_and_lifts_with_the_cap(gate):
    gate.caps("1")
    gate.call(usd="1")
    reply = gate.check("tool", session="other")
    assert (reply.verdict, reply.layer, reply.state) == ("stop", "L4", "running")
    assert "2027-01-16T00:00:00Z" in reply.message
    gate.work()
    gate.caps("2")
    assert gate.check("tool", session="other").verdict == "allow"


def test_restarting_in_a_new_session_escapes_no_daily_cap(gate):
    for attempt in range(100):
        while gate.call(usd="1", session=f"try-{attempt}").verdict == "allow":
            pass
    assert gate.today() == ("20.00", "0.00")


def test_inventing_tenants_escapes_nothing(gate):
    replies = [gate.call(usd="5", tenant=f"new-{number}") for number in range(41)]
    assert [reply.verdict for reply in replies] == ["allow"] * 40 + ["stop"]
    assert replies[-1].rule == "pool_daily_cap"
    gate.caps("20", tenant="real")
    assert gate.call(usd="5", tenant="real").verdict == "allow"


def test_the_installation_cap_counts_what_was_spent_before_it_was_set(gate):
    gate.caps("20")
    gate.call(usd="3")
    installation.set_caps(daily_cap_nanos=nanos("4"), monthly_cap_nanos=None, pool_cap_nanos=nanos("200"), actor="t")
    assert gate.check(usd="2", tenant="other").rule == "installation_daily_cap"


def test_a_shanghai_day_ends_at_16_utc(gate):
    gate.caps("1", timezone="Asia/Shanghai")
    gate.call(usd="1")
    gate.now_ms = at("2027-01-15T15:59:59Z")
    assert gate.check(usd="0.01").verdict == "stop"
    gate.now_ms = at("2027-01-15T16:00:00Z")
    assert gate.check(usd="0.01").verdict == "allow"


def test_amsterdam_has_one_day_of_25_hours(gate):
    gate.caps("100", timezone="Europe/Amsterdam")
    for hour in range(-1, 26):
        gate.now_ms = at("2026-10-24T22:30:00Z") + hour * 60 * MINUTE_MS
        gate.report("1", session=f"hour {hour}")
    assert Rollup.objects.filter(day="2026-10-25").count() == 25
    gate.now_ms = at("2026-10-25T22:59:59Z")
    assert gate.today() == ("25.00", "0.00")


def test_the_monthly_cap_outlasts_the_day(gate):
    gate.caps("2", monthly="3")
    gate.call(usd="2", session="a")
    gate.now_ms = at("2027-01-31T23:59:59Z")
    assert gate.check(usd="1.50").rule == "monthly_cap_usd"
    gate.now_ms += 1000
    assert gate.check(usd="1.50").verdict == "allow"


def test_a_record_settles_on_the_day_of_its_hold(gate):
    gate.now_ms = at("2027-01-15T23:59:59Z")
    gate.check(usd="1", id="a")
    gate.now_ms += 2000
    gate.record("a", cost_usd="2")
    assert gate.today() == ("0.00", "0.00")
    gate.now_ms -= 2000
    assert gate.today() == ("2.00", "0.00")


def test_a_late_report_is_booked_when_it_occurred_but_never_in_the_future(gate):
    for id, when in (("a", "2027-01-14T10:00:00Z"), ("b", "2031-01-01T00:00:00Z")):
        gate.record(id, kind="tool", name="paid", cost_usd="1", occurred_at=when)
    assert list(Step.objects.order_by("seq").values_list("day", flat=True)) == ["2027-01-14", "2027-01-15"]


def test_a_temporary_raise_lapses_by_itself(gate):
    gate.caps("1")
    gate.call(usd="1")
    tenants.raise_caps("acme", by_nanos=nanos("1"), until_ms=gate.now_ms + 1000, actor="t")
    assert gate.call(usd="0.10").verdict == "allow"
    gate.now_ms += 1000
    assert gate.call(usd="0.10").verdict == "stop"


def test_a_cap_of_zero_refuses_everything(gate):
    gate.caps("0")
    assert gate.check("tool").verdict == "stop"
