import random

import pytest

from tests.loops.agent import Agent


def poll(agent, pauses_s, **extra):
    for pause_s in pauses_s:
        agent.call("job_status", {"job": 1}, "pending", after_s=pause_s, **extra)
    return agent


def test_a_declared_poller_is_slowed_and_stopped_only_at_its_time_limit():
    agent = Agent(poll_interval_s=5, poll_limit_s=60)
    began_ms = agent.now_ms
    for _ in range(100):
        verdict = agent.call("job_status", {"job": 1}, "pending", role="poller")
        if verdict == "stop":
            break
        if verdict == "wait":
            assert 0 < agent.findings[-1].retry_after_ms <= 5000
            agent.now_ms += agent.findings[-1].retry_after_ms
    assert set(agent.verdicts[:-1]) == {None, "wait"}
    assert agent.findings[-1].rule == "poll_limit"
    assert 60_000 <= agent.now_ms - began_ms < 66_000


def test_a_pollers_time_limit_starts_afresh_when_the_answer_changes():
    agent = Agent(poll_limit_s=60)
    for stage in range(5):
        for _ in range(5):
            agent.call("job_status", {"job": 1}, f"stage {stage}", role="poller", after_s=10)
    assert agent.undisturbed


def test_polls_of_different_jobs_do_not_wait_for_each_other():
    agent = Agent()
    for job in range(10):
        agent.call("job_status", {"job": job}, "pending", role="poller")
    assert agent.undisturbed


@pytest.mark.parametrize("args", [lambda n: {"attempt": n}, lambda n: None])
def test_a_declared_poller_is_paced_whatever_its_arguments(args):
    agent = Agent()
    for number in range(30):
        agent.call("job_status", args(number), "pending", role="poller")
    assert agent.verdicts[-1] == "wait"


@pytest.mark.parametrize(
    "pauses_s",
    [[10] * 30, [0, 1, 2, 4, 8, 16, 32], [0, 0.5, 1, 2, 4, 8, 8, 8, 8, 8, 8], [0, 1, 2, 3, 4, 5, 6, 7, 8]],
    ids=["long", "doubling", "capped", "linear"],
)
def test_long_or_growing_pauses_make_a_poller(pauses_s):
    assert poll(Agent(), pauses_s).first_refused is None


def test_an_undeclared_poller_is_stopped_at_the_time_limit():
    agent = poll(Agent(poll_limit_s=300), [10] * 40)
    assert 30 < agent.first_refused < 34
    assert agent.findings[agent.first_refused - 1].verdict == "stop"


def test_a_sleep_tool_between_polls_is_a_pause():
    agent = Agent()
    for _ in range(20):
        agent.call("sleep", {"seconds": 15}, "")
        poll(agent, [15])
    assert agent.undisturbed


@pytest.mark.parametrize("base_s", [0, 1.2, 5])
def test_jitter_under_a_second_is_never_growth(base_s):
    for seed in range(50):
        jitter = sorted(random.Random(seed + place).uniform(0, 0.99) for place in range(5))
        assert poll(Agent(), [base_s + each for each in jitter]).first_refused == 4


def test_a_slow_model_is_not_a_pause():
    agent = Agent()
    for seconds in (12, 20, 30, 45):
        agent.think(seconds)
        poll(agent, [0])
    assert agent.first_refused == 4


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize("pauses_s", [[0.25 * 2**n for n in range(12)], [1.2] * 30])
def test_backed_off_retries_are_left_to_the_quotas(status, pauses_s):
    assert poll(Agent(), pauses_s, kind="http", status=status).undisturbed


@pytest.mark.parametrize(("status", "pause_s"), [(429, 0), (404, 1.2)])
def test_hammering_or_retrying_a_lasting_error_is_a_loop(status, pause_s):
    assert poll(Agent(), [pause_s] * 6, kind="http", status=status).first_refused <= 6
