import pytest

from agents.models import Session, Step
from agents.policies import save_policy
from agents.trials import family, job
from agents.trials.models import Refusal, Trial
from agents.trials.suggestions import profile_of
from ledger.models import Tenant
from ledger.money import to_usd
from tests.support.processes import wait_for


def finish(trial):
    while job.advance():
        pass
    trial.refresh_from_db()
    assert not trial.failed
    return trial


def refusals(draft, side="draft", agent="default", **options):
    trial = finish(job.start_trial(agent, draft, actor="test", **options))
    return [
        (each.caller_key, each.seq, each.layer, each.ending, each.calls, to_usd(each.saved_nanos))
        for each in trial.refusal_set.filter(side=side).order_by("session_id")
    ]


def spend(gate, calls, usd="0.25", **where):
    for _ in range(calls):
        gate.now_ms += 10
        assert gate.call(usd=usd, **where).verdict == "allow"


def test_a_lower_budget_refuses_at_the_step_that_no_longer_fits(gate):
    spend(gate, 10)
    spend(gate, 4, session="small")
    assert refusals({"max_cost_usd": "1"}) == [("s", 5, "L3", "stop", 6, "1.50")]
    assert refusals({"max_cost_usd": "1"}, "current") == []


@pytest.mark.parametrize("draft", [{"preset": "support"}, {"max_steps": 5}, {"max_cost_usd": "0.30"}])
def test_the_first_refusal_is_where_the_gate_then_really_refuses(gate, draft):
    def run(session):
        for number in range(5):
            gate.now_ms += 100
            yield gate.call(usd="0.10", session=session).verdict
            yield gate.call("tool", args={"q": f"try {number}"}, result={"results": []}, session=session).verdict

    list(run("before"))
    ((_, seq, *_),) = refusals(draft)
    gate.policy(**draft)
    assert seq == next(place for place, verdict in enumerate(run("after"), 1) if verdict != "allow")


def test_a_skipped_call_saves_its_own_cost_and_not_the_rest_of_the_run(gate):
    for _ in range(3):
        gate.call("tool", usd="0.01")
    spend(gate, 4)
    assert refusals({"tools": {"lookup": {"max_calls": 2}}}) == [("s", 3, "L2", "skip", 1, "0.01")]


def test_nothing_is_claimed_for_a_pause_a_hold_or_a_call_that_never_asked(gate):
    spend(gate, 8)
    assert refusals({"max_cost_usd": "1", "on_trip": {"L3": "pause"}}) == [("s", 5, "L3", "pause", 0, "0.00")]
    gate.report("0.50")
    gate.check(usd="0.50")
    assert refusals({"max_cost_usd": "1"})[0][-1] == "1.00"


@pytest.mark.parametrize("child_agent", ["default", "helper"])
def test_sub_agents_count_against_their_parent_once(gate, child_agent):
    spend(gate, 2)
    spend(gate, 1, session="child", parent="s", agent=child_agent)
    spend(gate, 3, session="grandchild", parent="child")
    spend(gate, 1)
    assert refusals({"max_cost_usd": "1"}) == [("grandchild", 2, "L3", "stop", 3, "0.75")]
    assert Trial.objects.values_list("replayed", "steps").get() == (1, 7)


def test_a_stopped_sub_agent_saves_nothing_of_its_parents(gate):
    spend(gate, 1, agent="boss")
    spend(gate, 6, session="child", parent="s")
    spend(gate, 3, agent="boss")
    assert refusals({"max_cost_usd": "1"}) == [("child", 5, "L3", "stop", 2, "0.50")]
    assert refusals({"tools": {"x": {"max_calls": 0}}}, agent="boss") == []


def test_overrides_stay_on_top_of_a_draft_and_an_overrides_trial_keeps_to_its_tenant(gate):
    spend(gate, 6)
    spend(gate, 6, tenant="big", session="b")
    big = Tenant.objects.get(name="big")
    save_policy("default", {"max_cost_usd": "9"}, tenant=big, actor="test")
    assert [each[0] for each in refusals({"max_cost_usd": "1"})] == ["s"]
    assert [each[0] for each in refusals({"max_cost_usd": "1"}, tenant=big)] == ["b"]


def test_a_trial_goes_on_after_a_crash_and_ignores_what_came_later(gate, monkeypatch):
    for number in range(3):
        spend(gate, 5, session=f"s{number}")
    trial = job.start_trial("default", {"max_cost_usd": "1"}, actor="test")
    job.advance(slice_s=0)
    assert Trial.objects.values_list("done", "total", "finished_ms").get() == (1, 3, None)

    def die(_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Refusal.objects, "bulk_create", die)
        job.advance()
    spend(gate, 5, session="later")
    gate.policy(max_steps=1)
    assert (finish(trial).replayed, trial.steps) == (3, 15)
    assert list(trial.refusal_set.values_list("side", flat=True)) == ["draft"] * 3


def test_sessions_that_cannot_be_replayed_in_full_are_counted(gate, monkeypatch):
    for key in ("pruned", "aged", "wide"):
        gate.call("tool", session=key)
    spend(gate, 1, session="child", parent="wide")
    monkeypatch.setattr(family, "MAX_MEMBERS", 1)
    Session.objects.filter(key="pruned").update(steps_pruned=True)
    Step.objects.filter(session__key="aged").update(args="", result="")
    trial = finish(job.start_trial("default", {}, actor="test"))
    Session.objects.update(steps_pruned=False)
    assert (trial.replayed, trial.left_out, trial.aged) == (1, 2, 1)


def test_suggestions_need_enough_sessions_and_are_not_lifted_by_runaways(gate):
    def finished(key, usd):
        gate.report(usd, key, finish=True)

    for number in range(9):
        finished(f"early {number}", "0.10")
    assert profile_of("default", None) == (9, [])
    for number in range(12):
        finished(f"s{number}", "0.121")
    finished("outlier", "4")
    gate.report("6", "runaway")
    gate.work()
    profile = profile_of("default", None)
    dollars = profile.suggestions[-1]
    assert (profile.sessions, to_usd(dollars.limit), to_usd(dollars.highest), dollars.cut_short) == (
        22,
        "0.25",
        "4.00",
        1,
    )


def test_a_real_worker_finds_a_trial_that_no_message_told_it_of(server, tenant):
    records = [{"id": f"s{number}", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.25"} for number in range(6)]
    server.step(tenant, "chat", agent=tenant, record=records)
    server.python(f"from agents.trials import job; job.start_trial({tenant!r}, {{'max_cost_usd': '1'}}, actor='t')")
    seqs = f"Refusal.objects.filter(trial__agent={tenant!r}).values_list('seq', flat=True)"
    wait_for(lambda: "5" in str(server.python(f"from agents.trials.models import Refusal; print(*{seqs})")))
