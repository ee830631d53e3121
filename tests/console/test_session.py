"""The session page's diagnosis, timeline and heatmap, on steps that went through the gate."""

import pytest

from agents.models import Event
from console.fleet import heatmaps, timeline
from console.fleet.diagnosis import diagnose
from console.fleet.session import find


@pytest.fixture
def report(gate):
    """Reports a call that asked nobody, so that no breaker cuts a long loop short."""
    gate.policy(mode="shadow")
    ids = iter(range(10**6))

    def send(*calls):
        gate.now_ms += 1000
        gate.send(record=[{"id": f"r{next(ids)}", "kind": "tool", "name": "search_kb", **call} for call in calls])

    return send


THOUGHT = {"kind": "llm", "name": "gpt-4o", "cost_usd": "0.01"}
HIT = {"name": "lookup", "args": {"id": 1}, "result": "An order", "useful": True}


def empty(number):
    return {"args": {"query": f"退款 {number}"}, "result": {"results": [], "total": 0}}


def page(number, status=200):
    result = {"result": f"rows {number}", "useful": True} if status == 200 else {}
    return {"kind": "http", "name": "stats.example.org", "args": {"page": number}, "status": status, **result}


def test_the_reworded_search_is_diagnosed(gate, report):
    report(HIT, *(call for number in range(212) for call in (THOUGHT, empty(number))))
    found = diagnose(gate.session())
    assert found.headline == "search_kb, 212 calls, new arguments, always empty"
    assert (found.last_success.name, found.wasted_nanos) == ("lookup", 212 * 10**7)


def test_a_flood_is_diagnosed_by_its_statuses_and_when_they_began(gate, report):
    report(*(page(number) for number in range(3)))
    began_ms = gate.now_ms + 1000
    report(*(page(number, 200 if number % 20 == 15 else 429) for number in range(100)))
    found = diagnose(gate.session())
    assert found.headline == "stats.example.org, 100 calls, new arguments, 95% 429"
    assert (found.since_ms, found.statuses) == (began_ms, ((429, 95), (200, 5)))


def test_a_flood_is_dated_from_its_first_failure_and_not_from_an_earlier_blip(gate, report):
    report(page(0, 429), *(page(number) for number in range(1, 9)))
    began_ms = gate.now_ms + 1000
    report(*(page(number, 200 if number == 59 else 429) for number in range(10, 61)))
    assert diagnose(gate.session()).since_ms == began_ms


@pytest.mark.parametrize(
    ("calls", "headline"),
    [
        ([{"args": {"id": 7}, "result": "unknown"}] * 6, "search_kb, 5 calls, same arguments, always the same result"),
        ([{"args": {"id": 7}, "error": True}] * 4, "search_kb, 4 calls, same arguments, always failing"),
        ([empty(1), empty(2)] * 4, "search_kb, 8 calls, the same 2 calls over and over, always empty"),
        ([empty(1), empty(2), empty(3), HIT], ""),
        ([page(number) for number in range(30)], ""),
    ],
)
def test_other_patterns(gate, report, calls, headline):
    report(*calls)
    assert diagnose(gate.session()).headline == headline


def outline(gate, before=None):
    items = timeline.load(gate.session(), before)["items"]
    return [
        (item.first, item.last) if isinstance(item, timeline.Fold) else getattr(item, "seq", None) or item.kind
        for item in items
    ]


def test_a_loop_far_longer_than_the_window_is_one_row_with_exact_totals(gate, report):
    report(HIT, *(call for number in range(400) for call in (THOUGHT, empty(number))))
    assert outline(gate) == [801, (2, 800)]
    shown = timeline.load(gate.session(), None)
    totals = shown["items"][1].totals
    assert (totals["calls"], totals["model_calls"], totals["nanos"]) == (399, 400, 400 * 10**7)
    assert outline(gate, shown["older"]) == [1]


def test_an_operators_action_splits_a_fold_at_its_place(gate, report):
    report(*map(empty, range(4)))
    gate.order(limits={"max_steps": 100})
    report(*map(empty, range(4, 9)))
    assert outline(gate) == [9, (5, 8), "order", (1, 4)]


def test_the_event_beneath_a_long_fold_is_on_the_first_page_alone(gate, report):
    report(*map(empty, range(4)))
    gate.order(note="Try something else.")
    report(*map(empty, range(4, timeline.WINDOW + 20)))
    first = timeline.load(gate.session(), None)
    second = timeline.load(gate.session(), first["older"])
    orders = [sum(getattr(item, "kind", "") == "order" for item in page["items"]) for page in (first, second)]
    assert (first["older"], orders) == (5, [1, 0])


def test_varied_progress_is_not_folded(gate, report):
    report(*(HIT | {"name": name, "result": f"{name} {n}"} for n in range(4) for name in ("read", "edit")))
    assert outline(gate) == list(range(8, 0, -1))


def test_a_running_step_stays_visible_beneath_many_that_ended(gate):
    gate.check("tool", "slow_export")
    for number in range(timeline.ROWS + 5):
        gate.call("tool", f"tool-{number}")
    assert [step.name for step in timeline.load(gate.session(), None)["lingering"]] == ["slow_export"]


@pytest.mark.parametrize("with_sub_agent", [False, True])
def test_calls_used_leave_out_skipped_ones(gate, client_as, with_sub_agent):
    if with_sub_agent:
        gate.call("tool", session="child", parent="s")
    for number in range(6):
        gate.call("tool", "search_kb", args={"query": f"退款 {number}"}, result=[])
    gate.call(usd="0.01")
    steps = client_as("viewer").get(f"/sessions/{gate.session().pk}/steps/").context["steps"]
    assert [(step.phase, step.used) for step in steps[:3]] == [("done", 6), ("skipped", 5), ("done", 5)]


def test_an_event_of_any_kind_shows_on_the_timeline(gate, client_as):
    gate.call(usd="0.01")
    session = gate.session()
    Event.objects.create(session=session, tenant=session.tenant, at_ms=1, after_seq=1, kind="alert", message="Paged.")
    assert "<strong>Alert</strong> Paged." in client_as("viewer").get(f"/sessions/{session.pk}/").text


def test_the_heatmap_accounts_for_every_call_and_a_cell_leads_to_its_steps(gate, report, client_as):
    report(HIT)
    for number in range(8):
        report(THOUGHT, empty(number))
    client = client_as("viewer")
    drawn = heatmaps.of_session(find(client.user, gate.session().pk))
    rows = {row.name: [cell for cell in row.cells if cell] for row in drawn["heatmap"].rows}
    assert [cell.level for cell in rows["search_kb"]] == [1, 1, 2, 2, 2, 3, 3, 3]
    assert [cell.level for cell in rows["lookup"] + rows["Model calls"]] == [0] * 9
    assert [step.seq for step in client.get(rows["search_kb"][-1].url).context["steps"]] == [17]
    assert drawn["spend"].series[0].values[-1] == gate.session().spent_nanos

    fleet = heatmaps.of_fleet(client.user)
    assert [(row.name, row.total) for row in fleet.rows] == [("search_kb", "8 of 8"), ("lookup", "0 of 1")]


def test_a_trace_id_links_to_the_tracing_tool(gate, client_as, settings):
    settings.TRACE_URL = "https://traces.example.com/t/{trace_id}"
    gate.send(check={"id": "a", "kind": "tool", "name": "lookup", "trace_id": "ab12" * 8})
    text = client_as("viewer").get(f"/sessions/{gate.session().pk}/steps/1/").text
    assert f'href="https://traces.example.com/t/{"ab12" * 8}"' in text
