import pytest

from agents.models import Session


def test_a_repeated_check_gets_its_verdict_again_and_is_counted_once(gate):
    assert gate.check(usd="1", id="a") == gate.check(usd="1", id="a")
    assert (gate.session().steps, gate.money()) == (1, ("0.00", "1.00"))


def test_a_repeated_skip_is_not_a_further_skip(gate):
    gate.policy(max_steps=1)
    gate.call("tool")
    assert {gate.check("tool", id="again").verdict for _ in range(10)} == {"skip"}


@pytest.mark.parametrize(("state", "verdict"), [("paused", "wait"), ("killed", "stop")])
def test_a_repeated_check_obeys_a_later_order(gate, state, verdict):
    gate.check(id="a")
    gate.order(state=state)
    assert gate.check(id="a").verdict == verdict


def test_restarting_step_ids_buys_no_free_call(gate):
    gate.check(usd="1", id="s1")
    gate.record("s1", cost_usd="1")
    problem = gate.check(usd="1", id="s1")
    assert (problem.status, problem.field) == (409, "check.id")


@pytest.mark.parametrize("other", [{"args": {"q": 2}}, {"name": "other"}, {"args": None}, {"usd": "2"}])
def test_an_id_cannot_be_checked_again_with_other_content(gate, other):
    first = {"name": "search", "args": {"q": 1}, "usd": "1", "id": "a"}
    gate.check("tool", **first)
    assert gate.check("tool", **first | other).status == 409


def test_arguments_cannot_be_added_to_an_id_later(gate):
    gate.check("tool", id="a")
    assert gate.check("tool", id="a", args={"q": 1}).status == 409


def test_a_record_repeated_within_one_batch_and_later_is_booked_once(gate):
    request = {"record": [{"id": "a", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.25"}]}
    replies = gate.batch(request, request) + gate.batch(request) + gate.batch(request, request)
    assert {reply.remaining.session_usd for reply in replies} == {"4.75"}
    assert gate.today() == ("0.25", "0.00")


def test_another_call_reported_under_a_used_id_is_a_conflict(gate):
    gate.record("a", kind="llm", name="gpt-4o", cost_usd="0.25")
    assert gate.record("a", kind="llm", name="gpt-4o", cost_usd="0.30").status == 409


def test_records_apply_whatever_becomes_of_the_check(gate):
    gate.check(usd="1", id="a")
    check = {"id": "a", "kind": "llm", "name": "gpt-4o"}
    assert gate.send(record=[{"id": "a", "cost_usd": "0.40"}], check=check).status == 409
    assert gate.money() == ("0.40", "0.00")


def test_a_record_of_an_unknown_step_is_named_and_the_others_are_booked(gate):
    problem = gate.send(record=[{"id": "lost"}, {"id": "b", "kind": "tool", "name": "t", "cost_usd": "1"}])
    assert (problem.status, problem.field) == (400, "record[0].id")
    assert gate.money() == ("1.00", "0.00")


def test_a_skipped_call_that_ran_anyway_is_counted(gate):
    gate.policy(max_steps=1)
    gate.call("tool")
    gate.check("tool", id="ignored")
    gate.record("ignored", cost_usd="0.50")
    assert (gate.session().steps, gate.money()) == (2, ("0.50", "0.00"))


def test_a_refused_request_leaves_no_session_and_spares_its_neighbours(gate):
    bad, good = gate.batch({"session": "loop", "parent": "loop"}, {"check": {"id": "a", "kind": "tool", "name": "t"}})
    assert (bad.status, bad.field, good.verdict) == (400, "parent", "allow")
    assert [session.key for session in Session.objects.all()] == ["s"]


def test_session_ids_are_per_tenant(gate):
    gate.check(usd="1", id="a", tenant="one")
    assert gate.check(usd="2", id="a", tenant="two").remaining.session_usd == "3.00"
