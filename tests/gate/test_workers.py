import pytest

from agents.models import Backlog, Event
from ledger.clock import MINUTE_MS


def halted(gate):
    gate.work()
    return gate.session().state, gate.session().layer


def test_a_session_that_only_reports_is_tripped_by_its_budget(gate):
    gate.report("4.99")
    assert halted(gate) == ("running", "")
    gate.report("0.02")
    assert halted(gate) == ("stopped", "L3")
    assert not Backlog.objects.exists()
    gate.report("1")
    gate.work()
    assert Event.objects.filter(kind="trip").count() == 1


def test_a_session_that_only_reports_is_tripped_by_its_steps(gate):
    gate.policy(max_steps=3)
    for _ in range(3):
        gate.report("0")
    assert halted(gate) == ("running", "")
    gate.report("0")
    assert halted(gate) == ("stopped", "L2")


def test_a_session_that_only_reports_is_tripped_by_its_loop_until_it_is_resumed(gate):
    for number in range(30):
        gate.record(f"r{number}", kind="tool", name="search", args={"q": number}, result=[])
    assert halted(gate) == ("stopped", "L1")
    gate.order(state="running")
    assert halted(gate) == ("running", "")


@pytest.mark.parametrize(
    "lower", [lambda gate: gate.policy(max_cost_usd="0.50"), lambda gate: gate.order(limits={"max_cost_nanos": 1})]
)
def test_a_lowered_cap_trips_a_session_that_never_asks_again(gate, lower):
    gate.call(usd="1")
    assert halted(gate) == ("running", "")
    lower(gate)
    assert halted(gate) == ("stopped", "L3")


def test_a_finished_session_is_left_alone(gate):
    gate.report("9", finish=True)
    assert halted(gate) == ("finished", "")


def test_a_quiet_session_stops_being_active_until_it_speaks(gate):
    gate.call()
    gate.now_ms += 31 * MINUTE_MS
    gate.work()
    assert not gate.session().active
    gate.call()
    assert gate.session().active
