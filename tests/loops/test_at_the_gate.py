import pytest

from agents.replay.engine import replay_steps
from agents.replay.runs import RunStep
from agents.rules.policy import resolve
from tests.gate.harness import Harness
from tests.loops.agent import NOTHING

pytestmark = pytest.mark.django_db

RUNS = {
    "reworded": [RunStep(tool="search", args={"query": f"退款 {n}"}, result=NOTHING) for n in range(8)],
    "turns": [RunStep(tool="search", args={"query": n}, result=NOTHING, turn=min(n // 3, 1)) for n in range(12)],
    "cycle": [RunStep(tool="read", args={"offset": n % 2}, result=f"rows {n % 2}") for n in range(8)],
    "long": [
        RunStep(tool="read", args={"page": n}, result="x" * 9000 + f"{min(n, 3)}" + "x" * 9000) for n in range(12)
    ],
    "secret": [RunStep(tool="log_in", args={"password": "hunter2"}, result="denied", error=True)] * 6,
    "healthy": [RunStep(tool="read", args={"page": n}, result=f"rows {n}") for n in range(12)],
}


def first_refusal(gate, steps, session="s"):
    for place, step in enumerate(steps):
        if gate.check("tool", step.tool, args=step.args, turn=step.turn, session=session).verdict != "allow":
            return place
        gate.record(gate.last_id, session, result=step.result, error=step.error)
    return None


@pytest.mark.parametrize("name", RUNS)
def test_the_gate_and_replay_refuse_the_same_step(name):
    expected = replay_steps(RUNS[name], resolve()).first_refusal
    assert (expected is None) == (name == "healthy")
    assert first_refusal(Harness(), RUNS[name]) == expected


def test_an_agent_that_ignores_every_skip_is_stopped_and_so_are_its_model_calls():
    gate = Harness()
    verdicts = []
    for number in range(8):
        gate.check("llm", usd="0.01", args={"messages": [number]})
        gate.record(gate.last_id, result=f"reply {number}", cost_usd="0.01")
        verdicts.append(gate.call("tool", "search", args={"query": number}, result=NOTHING).verdict)
    assert verdicts == ["allow"] * 5 + ["skip", "skip", "stop"]
    reply = gate.check("llm", usd="0.01")
    assert (reply.verdict, reply.layer, reply.state) == ("stop", "L1", "stopped")

    gate.order(state="running")
    assert gate.check("tool", "search", args={"query": "again"}).verdict == "allow"
