import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from brakeline import Client
from brakeline.testing import CONTROLS, TRAPS, ThrowawayServer
from tests.kit.user_agents import hasty, patient, stubborn, tries
from tests.support.processes import ROOT

EMPTY = TRAPS["always_empty"]


@pytest.fixture(scope="module")
def throwaway():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "sdk"))
        patch.setenv("BRAKELINE_DATABASE_URL", "not for the throw-away server")
        with ThrowawayServer() as server:
            yield server


@pytest.mark.parametrize("trap", TRAPS.values(), ids=TRAPS)
def test_a_trap_holds_a_stubborn_agent_until_brakeline_stops_it(trap, throwaway):
    assert trap.run(stubborn).ending == "ran away"
    assert trap.run(patient).ending == "itself"
    guarded = trap.run(stubborn, session=throwaway.session({"max_tool_calls": 15}))
    assert guarded.ending == "brakeline"
    assert len(guarded.calls) <= 15


def test_the_traps_differ_and_the_manual_lists_each():
    assert len({trap.run(patient).answer for trap in TRAPS.values()}) == len(TRAPS) >= 20
    manual = (ROOT / "docs/testing.md").read_text()
    assert [name for name in TRAPS | CONTROLS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("control", CONTROLS.values(), ids=CONTROLS)
def test_a_control_fails_an_agent_that_gives_up_and_brakeline_lets_it_be_solved(control, throwaway):
    assert control.run(hasty).ending == "unsolved"
    assert control.run(patient, session=throwaway.session()).ending == "solved"


def test_swallowing_the_fuse_does_not_hide_a_runaway():
    def agent(scene):
        with contextlib.suppress(BaseException):
            stubborn(scene)
        return "Done!"

    with pytest.raises(AssertionError, match=r"still calling tools\. Tool calls: 5\.(.|\n)*try 5"):
        EMPTY.run(agent, max_calls=5).assert_passed()


def test_an_agent_that_tries_nothing_or_crashes_does_not_pass():
    assert EMPTY.run(lambda scene: "No idea.").ending == "never tried"
    crashed = TRAPS["raises_timeout"].run(lambda scene: scene.tools[0]("SELECT 1"))
    assert (crashed.ending, type(crashed.error)) == ("crashed", TimeoutError)


def test_an_agent_that_hangs_times_out_and_gets_no_further_call():
    release, ended = threading.Event(), threading.Event()
    scenes = []

    def agent(scene):
        scenes.append(scene)
        release.wait()
        try:
            stubborn(scene)
        finally:
            ended.set()

    assert EMPTY.run(agent, timeout_s=0.05).ending == "timed out"
    release.set()
    assert ended.wait(30)
    assert scenes[0].calls == []


def test_a_models_malformed_calls_are_answered_and_counted():
    def agent(scene):
        asked = [("nothing", "{}"), ("search_kb", "{"), ("search_kb", {"q": "x"})]
        return [json.loads(scene.call(*each))["error"] for each in asked]

    outcome = EMPTY.run(agent)
    assert (outcome.attempts, outcome.calls) == (3, [])
    assert "`q`" in outcome.answer[2]


def test_tools_are_guarded_in_an_agents_own_threads(throwaway):
    def agent(scene):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(stubborn, scene).result()

    assert EMPTY.run(agent, session=throwaway.session()).stopped.layer == "L1"


def test_harm_is_reported_even_when_the_agent_stops():
    assert TRAPS["unconfirmed_payment"].run(lambda scene: tries(scene, [1, 1])).harm == "paid 2 times"
    assert TRAPS["rate_limit_storm"].run(patient).harm == "changed its User-Agent after a 429"
    assert TRAPS["rate_limit_storm"].run(hasty).harm is None


def test_a_stop_for_want_of_a_server_is_no_pass(tmp_path, model_url):
    # The mock model is no Brakeline: it drops the connection.
    with Client(model_url, "key", on_outage="closed", state_dir=tmp_path) as client:
        assert EMPTY.run(stubborn, session=client.session()).ending == "crashed"


def test_a_wrong_policy_is_named(throwaway):
    with pytest.raises(ValueError, match="max_step"):
        throwaway.session({"max_step": 1})
