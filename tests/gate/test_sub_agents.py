import pytest

from tests.gate.harness import nanos

PARENTS = {"parent": None, "a": "parent", "b": "parent", "c": "parent", "grandchild": "a"}


@pytest.fixture
def family(gate):
    gate.policy("lead", max_cost_usd="1")
    for key, parent in PARENTS.items():
        agent = None if parent else "lead"
        assert gate.check(usd="0.10", id="flying", session=key, parent=parent, agent=agent).verdict == "allow"
    return gate


def test_sub_agents_count_against_every_ancestor(family):
    family.record("flying", "grandchild", cost_usd="0.05", usage={"input_tokens": 7})
    assert (family.money("parent"), family.money("a")) == (("0.05", "0.40"), ("0.05", "0.10"))
    assert (family.session("parent").steps, family.session("parent").tokens) == (5, 7)


def test_killing_the_parent_refuses_all_and_still_books_calls_in_flight(family):
    family.order("parent", "killed")
    assert {family.session(key).state for key in PARENTS} == {"killed"}
    assert {family.check(session=key).verdict for key in PARENTS} == {"stop"}
    assert family.check(session="newborn", parent="b").state == "killed"
    for key in PARENTS:
        family.record("flying", key, cost_usd="0.10")
    assert family.money("parent") == ("0.50", "0.00")


def test_killing_a_child_spares_its_siblings(family):
    family.order("a", "killed")
    answers = {key: family.check("tool", session=key).verdict for key in PARENTS}
    assert answers == {"parent": "allow", "a": "stop", "b": "allow", "c": "allow", "grandchild": "stop"}


def test_resuming_the_parent_leaves_a_child_that_was_paused_on_its_own(family):
    family.order("b", "paused")
    family.order("parent", "paused")
    assert family.check("tool", session="grandchild").verdict == "wait"
    family.order("parent", "running")
    assert (family.session("grandchild").state, family.session("b").state) == ("running", "paused")


def test_a_child_that_exhausts_the_parents_budget_stops_the_tree_until_it_is_raised(family):
    family.record("flying", "grandchild", cost_usd="1")
    reply = family.check(session="grandchild")
    assert (reply.verdict, reply.layer) == ("stop", "L3")
    assert {family.session(key).state for key in PARENTS} == {"stopped"}
    family.order("parent", limits={"max_cost_nanos": nanos("3")})
    assert family.check(session="grandchild").verdict == "allow"


def test_a_child_never_waits_on_the_hold_of_the_call_that_is_waiting_for_it(gate):
    gate.check("tool", "delegate", usd="4.50", session="parent")
    reply = gate.check(usd="1", session="child", parent="parent")
    assert (reply.verdict, reply.state) == ("stop", "running")
    assert gate.check(usd="0.50", session="child").verdict == "allow"


def test_the_parent_still_answers_when_a_child_uses_up_its_steps(gate):
    gate.policy("lead", max_steps=3)
    gate.call("tool", session="parent", agent="lead")
    answers = [gate.call(kind, session="child", parent="parent").verdict for kind in ("llm", "tool", "llm", "llm")]
    assert answers == ["allow", "allow", "allow", "stop"]
    gate.work()
    assert gate.call("llm", session="parent").verdict == "allow"


def test_a_parent_that_speaks_after_its_child_brings_its_spend_to_its_own_parent(gate):
    gate.policy("middle", max_steps=7)
    gate.call(usd="1", session="child", parent="middle")
    gate.check(usd="2", session="child", id="flying")
    assert gate.send("middle", parent="top", agent="middle").remaining.steps == 5
    assert gate.money("top") == ("1.00", "2.00")
    gate.record("flying", "child", cost_usd="0.50")
    assert gate.money("top") == ("1.50", "0.00")


def test_agent_and_parent_are_fixed_by_the_first_request(gate):
    gate.send(agent="first")
    gate.send(agent="second", parent="late")
    assert (gate.session().agent, gate.session().parent_id) == ("first", None)


@pytest.mark.parametrize("spoke_first", [True, False])
def test_a_cycle_is_refused(gate, spoke_first):
    if spoke_first:
        gate.send("a")
    gate.send("b", parent="a")
    problem = gate.send("a", parent="b")
    assert (problem.status, problem.field) == (400, "parent")


@pytest.mark.parametrize("order", [range(1, 18), range(17, 0, -1)])
def test_sub_agents_nest_16_deep(gate, order):
    replies = [gate.send(str(level), parent=str(level - 1)) for level in order]
    assert {reply.state for reply in replies[:16]} == {"running"}
    assert (replies[16].status, replies[16].field) == (400, "parent")
