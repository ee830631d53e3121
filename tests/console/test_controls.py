"""Orders given through the console's views."""

import pytest

from agents.controls import place_standing_order
from agents.models import Session, StandingOrder
from ledger.models import AuditEntry
from tests.gate.harness import nanos


@pytest.fixture
def operator(client_as):
    return client_as("operator")


def order(client, action, sessions, **data):
    query = "&".join(f"session={session.pk}" for session in sessions)
    return client.post(f"/sessions/{action}/?{query}", data, headers={"HX-Request": "true"})


@pytest.mark.parametrize("action", ["pause", "kill", "wrap-up"])
def test_an_order_never_reaches_another_tenants_session(gate, client_as, action):
    gate.call(usd="0.01")
    gate.call(usd="0.01", tenant="globex")
    theirs, ours, client = gate.session(), gate.session(tenant="globex"), client_as("operator", ["globex"])
    assert order(client, action, [theirs]).status_code == 404
    assert client.get(f"/sessions/{action}/?session={theirs.pk}").status_code == 404
    assert order(client, action, [theirs, ours]).status_code == 204
    assert not gate.session().ordered_ms and gate.session(tenant="globex").ordered_ms


def test_opening_the_kill_dialog_kills_nothing(gate, operator):
    gate.call(usd="0.01")
    assert "cannot be undone" in operator.get(f"/sessions/kill/?session={gate.session().pk}").text
    assert gate.session().state == "running"


def test_an_observed_session_is_never_shown_as_killed(gate, operator):
    for key in ("traced", "guarded"):
        gate.call(usd="0.01", session=key)
    Session.objects.filter(key="traced").update(observed=True)
    traced, guarded = gate.session("traced"), gate.session("guarded")
    assert "no order can reach it" in order(operator, "kill", [traced]).text
    assert "out of reach: traced" in order(operator, "kill", [traced, guarded])["HX-Trigger"]
    place_standing_order(StandingOrder(action="kill", author="admin"))
    gate.work()
    assert [gate.session(key).state for key in ("traced", "guarded")] == ["running", "killed"]


def test_a_one_click_pause_keeps_what_the_console_showed_as_its_reason(gate, operator):
    for number in range(3):
        gate.call("tool", "search_kb", args={"query": number}, result=[])
    order(operator, "pause", [gate.session()])
    entry = AuditEntry.objects.get(action="session.pause")
    assert (entry.actor, entry.reason) == (operator.user.username, "search_kb: 3 calls in a row without progress.")


def test_limits_in_bulk_change_only_what_was_entered(gate, operator):
    for key in "ab":
        gate.call(usd="0.01", session=key)
    gate.order("a", limits={"max_steps": 7})
    both = [gate.session(key) for key in "ab"]
    assert "Enter at least one limit" in order(operator, "cap", both).text
    order(operator, "cap", both, max_cost_nanos=" 20.5 ")
    assert [(gate.session(key).max_steps, gate.session(key).max_cost_nanos) for key in "ab"] == [
        (7, nanos("20.5")),
        (None, nanos("20.5")),
    ]


def test_a_raise_that_would_stop_again_at_once_is_refused(gate, operator):
    gate.policy(max_cost_usd="1")
    gate.report("1.50")
    gate.work()
    assert "would stop again" in order(operator, "raise", [gate.session()], max_cost_nanos="1.25").text
    assert (gate.session().state, gate.session().max_cost_nanos) == ("stopped", None)


def test_resuming_under_a_paused_parent_says_that_it_is_still_halted(gate, operator):
    gate.call(usd="0.01", session="child", parent="s")
    gate.order("s", "paused")
    assert "Still halted: child" in order(operator, "resume", [gate.session("child")])["HX-Trigger"]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ({"action": "pause", "tenant": "acem"}, "There is no tenant named"),
        ({"action": "pause", "label": "version"}, "name=value"),
        ({"action": "cap"}, "at least one limit"),
        ({"action": "cap", "max_cost_nanos": "1.200"}, "could mean"),
        ({"action": "note"}, "Write the note"),
    ],
)
def test_an_unclear_standing_order_is_not_placed(operator, data, complaint):
    assert complaint in operator.post("/orders/new/", data | {"confirmed": ""}).text
    assert not StandingOrder.objects.exists()


def test_a_bound_operator_neither_places_nor_lifts_an_order_on_everyone(gate, client_as):
    gate.call(usd="0.01")
    client = client_as("operator", ["globex"])
    for tenant in ("", "acme"):
        client.post("/orders/new/", {"action": "kill", "tenant": tenant, "confirmed": ""})
    assert not StandingOrder.objects.exists()
    everywhere = StandingOrder.objects.create(action="pause", author="admin")
    assert client.post(f"/orders/{everywhere.pk}/lift/").status_code == 404
