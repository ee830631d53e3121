from decimal import Decimal

from agents.replay.engine import replay, replay_steps
from agents.replay.runs import Run, RunStep
from agents.rules.policy import resolve


def searches(count, **fields):
    return [RunStep(tool="search", args={"query": number}, result="[]", **fields) for number in range(count)]


def pages(count, every_ms=None, **fields):
    return [
        RunStep(tool="read", args={"page": n}, result=f"page {n}", at_ms=every_ms and n * every_ms, **fields)
        for n in range(count)
    ]


def polls(count, every_ms, **fields):
    return [RunStep(tool="job", args={}, result="pending", at_ms=n * every_ms, **fields) for n in range(count)]


def test_the_first_refusal_and_everything_after_it_is_saved():
    result = replay(Run(id="a", steps=searches(20, cost_usd=Decimal("0.10"), input_tokens=7)), resolve())
    assert (result.first_refusal, result.verdict, result.layer, result.rule) == (5, "skip", "L1", "no_progress")
    assert (result.steps, result.calls_saved, result.tokens_saved) == (20, 15, 105)
    assert (result.cost_nanos, result.nanos_saved) == (2_000_000_000, 1_500_000_000)


def test_calls_that_were_refused_at_the_time_are_not_saved_again():
    result = replay_steps(searches(5) + searches(3, ran=False), resolve())
    assert (result.first_refusal, result.calls_saved) == (5, 0)


def test_quotas_and_budgets_are_replayed_too():
    assert replay_steps(pages(60), resolve()).first_refusal is None
    quota = replay_steps(pages(60), resolve({"preset": "collect"}))
    assert (quota.first_refusal, quota.layer) == (50, "L2")
    budget = replay_steps(pages(60, cost_usd=Decimal(1)), resolve())
    assert (budget.first_refusal, budget.layer) == (5, "L3")


def test_a_shadow_policy_shows_what_it_would_refuse():
    assert replay_steps(searches(8), resolve({"mode": "shadow"})).first_refusal == 5


def test_a_new_turn_starts_afresh():
    assert replay_steps(searches(4, turn=1) + searches(4, turn=2), resolve()).first_refusal is None


def test_a_result_counts_only_once_it_has_arrived():
    assert replay_steps(searches(10, at_ms=1000, duration_ms=500), resolve()).first_refusal is None
    assert replay_steps(searches(10, parallel=True), resolve()).first_refusal is None


def test_parallel_calls_wait_for_holds_and_are_then_judged():
    result = replay_steps(pages(10, cost_usd=Decimal(2), parallel=True), resolve())
    assert (result.first_refusal, result.layer) == (2, "L3")


def test_recorded_times_tell_a_poller_from_a_loop():
    assert replay_steps(polls(20, 15_000), resolve()).first_refusal is None
    assert replay_steps(polls(20, 50), resolve()).first_refusal == 3


def test_pacing_is_no_refusal():
    assert replay_steps(pages(100, every_ms=10), resolve({"preset": "research"})).first_refusal is None
    assert replay_steps(polls(1000, 100, role="poller"), resolve()).first_refusal is None


def test_an_http_call_without_arguments_is_known_by_its_path_and_a_host_has_no_case():
    hosts = ["API.example", "api.example"] * 3
    steps = [RunStep(tool=host, kind="http", path="/rows", result="rows") for host in hosts]
    assert replay_steps(steps, resolve()).rule == "repeated_call"
