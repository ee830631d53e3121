import os
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.rules import loops
from tests.loops.agent import NOTHING, Agent


def search(agent, times, with_model=False):
    for _ in range(times):
        if with_model:
            agent.think()
        agent.call("search", {"query": len(agent.findings)}, NOTHING)
    return agent


def test_an_agent_that_ignores_skips_is_stopped_at_the_third():
    assert search(Agent(), 8, with_model=True).verdicts[5:] == ["skip", "skip", "stop"]


def test_five_skips_that_the_model_has_not_seen_are_one_strike():
    assert search(Agent(), 16).verdicts[5:] == ["skip"] * 10 + ["stop"]


def test_another_tool_is_a_way_out_and_its_progress_clears_the_strikes():
    agent = search(Agent(), 7, with_model=True)
    assert agent.call("get_order", {"id": 1}, {"state": "shipped"}) is None
    assert search(agent, 7, with_model=True).verdicts[-3:] == ["hint", "skip", "skip"]


def test_a_shell_gets_a_way_out_with_a_new_kind_of_command():
    agent = Agent()
    for number in range(8):
        agent.call("bash", {"command": f"python run.py --try {number}"}, f"boom {number}", error=True)
    assert agent.first_refused == 8
    assert agent.call("bash", {"command": "cat README.md"}, "Usage") == "hint"


def test_invented_tool_names_do_not_escape():
    agent = Agent()
    for number in range(15):
        agent.call(f"tool_{number}", {}, f"unknown tool {number}", error=True)
    assert agent.first_refused == 12


def test_resuming_lets_the_agent_go_on_but_not_repeat_a_declared_write():
    agent = Agent()
    agent.call("pay", {"invoice": 1}, "ok", role="write")
    search(agent, 8, with_model=True)
    loops.forgive(agent.state)
    assert search(agent, 3).verdicts[-4:] == ["stop", None, None, None]
    assert agent.call("pay", {"invoice": 1}, "ok", role="write") == "skip"


def test_observe_counts_the_calls_without_progress_and_a_models_reply_changes_nothing():
    agent = Agent()
    streaks = [agent.record(agent.check("search", {"query": number}), NOTHING) for number in range(3)]
    streaks.append(agent.record(agent.check("gpt-4o", {"messages": [1]}, "llm"), "new words"))
    streaks.append(agent.record(agent.check("search", {"query": "x"}), "a hit"))
    assert streaks == [1, 2, 3, 3, 0]


def test_the_state_stays_small():
    agent = Agent()
    for number in range(300):
        agent.call("save", {"n": number}, "ok", role="write")
    for number in range(300):
        agent.call("gpt-4o", {"n": number}, "reply", kind="llm")
    assert len(msgspec.msgpack.encode(agent.state)) < 1200


def test_fingerprints_are_the_same_in_another_process():
    code = "from agents.rules import loops; print(loops.describe_call('tool', 'f', {'q': '退款 a'}, None, None))"
    env = {**os.environ, "PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(loops.describe_call("tool", "f", {"q": "退款 a"}, None, None))


@pytest.mark.parametrize("stated", [{"fruitless_calls": 10**6}, {"identical_calls": None}, {"enabled": False}])
def test_no_setting_turns_the_detector_off(stated):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(stated, loops.LoopSettings)


KEYS = st.sampled_from(["command", "action", "results", "total", "content", "x"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(["[", "{}", "ok"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)
STEP = st.tuples(
    st.sampled_from(["bash", "search", "create", "think", "x"]),
    JSON,
    JSON,
    st.sampled_from(["tool", "http", "llm"]),
    st.sampled_from([None, "poller", "write", "exempt"]),
    st.sampled_from([None, 200, 204, 429]),
    st.sampled_from([0, 1, -100, 10**7]),
)


@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(STEP, min_size=1, max_size=5))
def test_any_json_and_any_clock_get_a_verdict_and_a_model_call_is_never_skipped(steps):
    agent = Agent()
    for name, args, result, kind, role, status, after_s in steps * 8:
        verdict = agent.call(name, args, result, kind=kind, role=role, status=status, after_s=after_s)
        assert verdict in ((None, "hint", "stop") if kind == "llm" else (None, "hint", "wait", "skip", "stop"))
