"""What the fleet page puts first, and how it is filtered."""

import pytest
from django.db import connection
from django.http import QueryDict
from django.test.utils import CaptureQueriesContext

from console.fleet import listing, pulse
from ledger.clock import HOUR_MS, MINUTE_MS
from tests.gate.harness import nanos


@pytest.fixture
def admin(client_as):
    return client_as("admin")


def fleet(client, query=""):
    return listing.load(client.user, QueryDict(query))


def keys(client, query=""):
    page = fleet(client, query)
    return [session.key for session in page["urgent"] + page["working"] + page["others"]]


def loop(gate, session, calls=4, **fields):
    for number in range(calls):
        gate.call("tool", "search_kb", args={"query": f"退款 {number}"}, result=[], session=session, **fields)


def test_the_runaway_comes_before_twenty_newer_healthy_sessions_in_any_order(gate, admin):
    loop(gate, "runaway")
    for number in range(20):
        gate.call(usd="0.01", session=f"healthy-{number}")
    for sort in ("", "sort=started", "sort=-spent", "sort=-seen", "sort=-burn", "sort=limit"):
        assert keys(admin, sort)[0] == "runaway"
        assert len(keys(admin, sort)) == 21


def test_an_old_session_that_still_runs_comes_before_newer_finished_ones_and_is_in_the_last_hour(gate, admin):
    gate.now_ms -= 9 * HOUR_MS
    gate.call(usd="0.01", session="overnight")
    gate.now_ms += 9 * HOUR_MS
    gate.call(usd="0.01", session="overnight")
    gate.send(session="brief", finish=True)
    assert keys(admin) == keys(admin, "time=1h") == ["overnight", "brief"]


def test_each_concern_has_its_reason_in_words(gate, admin):
    gate.policy("careful", max_steps=1, on_trip={"L2": "pause"})
    gate.policy("short", max_steps=10)
    gate.policy("cheap", max_cost_usd="0.01")
    loop(gate, "loops")
    gate.call(usd="2", session="burns")
    for _ in range(2):
        gate.call(usd="0", session="asks", agent="careful")
        gate.call(usd="0.01", session="halts", agent="cheap")
    for _ in range(8):
        gate.call("tool", session="nears", agent="short")
    gate.call(usd="0.01", session="fine")
    gate.now_ms -= 7 * MINUTE_MS
    gate.check("tool", session="hangs")

    found = {session.key: (session.concern.label, session.why) for session in fleet(admin)["urgent"]}

    assert list(found) == ["loops", "burns", "asks", "halts", "nears", "hangs"]
    assert found["loops"] == ("Looping", "search_kb: 4 calls in a row without progress")
    assert found["burns"][0] == "Burning fast" and found["burns"][1].endswith(" a minute")
    assert found["asks"] == ("Paused", "This session has used 1 of its 1 steps.")
    assert found["halts"][0] == "Stopped" and "$0.01" in found["halts"][1]
    assert found["nears"] == ("Near a limit", "Has used 80% of its step limit")
    assert found["hangs"] == ("Silent", "No word for 7 min, with a call still open")
    assert pulse.load(admin.user, QueryDict())["attention"] == 6
    assert keys(admin, "state=silent") == ["hangs"]


def test_a_flood_that_pages_on_through_429s_is_flagged_long_before_its_limit(gate, admin):
    def pages(session, statuses):
        for status in statuses:
            gate.now_ms += 2000
            id = f"page-{gate.now_ms}"
            gate.check("http", "statistics.example", id=id, args={"page": id}, session=session)
            gate.record(id, session, status=status, retry_after_ms=1000, useful=status == 200)
        gate.work()

    pages("unlucky", [200, 200, 429] * 2 + [200])
    pages("flood", [200, 200, 429] * 3 + [200])
    found = [(each.key, each.concern.label, each.why) for each in fleet(admin)["urgent"]]
    assert found == [("flood", "Throttled", "statistics.example: 10 requests, and it goes on after each 429")]
    pages("flood", [200] * 45)
    assert [each.concern.label for each in fleet(admin)["urgent"]] == ["Machine pace"]


def test_a_looping_row_says_when_no_breaker_will_stop_it(gate, admin):
    loop(gate, "guarded")
    assert "in shadow mode" not in admin.get("/").text
    gate.policy(mode="shadow")
    assert "in shadow mode" in admin.get("/").text


def test_a_finished_session_that_is_paused_needs_nobody_until_its_agent_returns(gate, admin):
    gate.call()
    gate.send(finish=True)
    gate.order(state="paused")
    gate.order(note="Be brief.")
    gate.work()
    assert (fleet(admin)["urgent"], keys(admin, "state=paused")) == ([], ["s"])
    assert gate.check().verdict == "wait"
    assert keys(admin, "state=attention") == ["s"]


def test_a_finished_session_paused_with_a_sub_agent_at_work_needs_attention(gate, admin):
    gate.call(session="child", parent="s")
    gate.send(finish=True)
    gate.order(state="paused")
    assert keys(admin, "state=attention") == ["s"]


def test_a_parent_waiting_on_a_busy_sub_agent_is_not_silent(gate, admin):
    gate.now_ms -= 7 * MINUTE_MS
    gate.check("tool", "delegate", session="parent")
    gate.now_ms += 7 * MINUTE_MS
    gate.call("tool", session="child", parent="parent")
    assert not fleet(admin)["urgent"]


def test_a_stop_needs_attention_for_an_hour_even_once_the_session_is_retired(gate, admin):
    gate.policy(max_cost_usd="0.01")
    now_ms = gate.now_ms
    for session, age_ms in (("old", HOUR_MS + MINUTE_MS), ("recent", 50 * MINUTE_MS)):
        gate.now_ms = now_ms - age_ms
        gate.call(usd="0.01", session=session)
        gate.call(usd="0.01", session=session)
    gate.now_ms = now_ms
    gate.work()
    assert not gate.session("recent").active
    assert keys(admin, "state=attention") == ["recent"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("q=ALPH", ["alpha"]),
        ("q=globex", ["beta"]),
        ("q=%25", []),
        ("tenant=globex", ["beta"]),
        ("agent=coder", ["alpha"]),
        ("model=mini", ["beta"]),
        ("label=version%3D1.4", ["alpha"]),
        ("label=version+%3D+1.40", ["beta"]),
        ("label=region", ["beta"]),
        ("state=killed", ["gamma"]),
        ("time=1h", ["beta", "alpha"]),
        ("sort=-spent", ["alpha", "beta", "gamma"]),
    ],
)
def test_filters_and_order_come_from_the_address(gate, admin, query, found):
    gate.now_ms -= 2 * HOUR_MS
    gate.call(usd="0.01", session="gamma")
    gate.order("gamma", "killed")
    gate.now_ms += 2 * HOUR_MS
    gate.call(usd="0.03", session="alpha", agent="coder", labels={"version": "1.4"})
    labels = {"version": "1.40", "region": "eu"}
    gate.call("llm", "gpt-4o-mini", usd="0.02", session="beta", tenant="globex", labels=labels)
    assert keys(admin, query) == found


@pytest.mark.parametrize("query", ["state=odd", "page=-1", "q=" + "x" * 201, f"before={10**30}", "sort=key", "hour=x"])
def test_a_filter_that_makes_no_sense_is_named_and_left_out(gate, admin, query):
    gate.call(usd="0.01", session="alpha")
    text = admin.get(f"/?{query}").text
    assert f"The filter “{query.partition('=')[0]}” was left out" in text and "alpha" in text


def test_pages_hold_every_session_once(gate, admin):
    loop(gate, "runaway")
    for number in range(listing.WORKING_SHOWN + listing.PAGE_SIZE + 5):
        gate.check("tool", session=f"s{number}")
    both = keys(admin) + keys(admin, "page=2")
    assert len(both) == len(set(both)) == listing.WORKING_SHOWN + listing.PAGE_SIZE + 6
    assert fleet(admin, "page=2")["next_page"] is None


def test_a_search_reaches_old_sessions_by_exact_id_or_by_looking_further_back(gate, admin, monkeypatch):
    monkeypatch.setattr(listing, "HORIZON", 3)
    gate.now_ms -= 2 * HOUR_MS
    for key in ("needle-1", "a", "b", "c"):
        gate.call(usd="0.01", session=key)
    gate.now_ms += 2 * HOUR_MS
    gate.work()
    assert keys(admin, "q=needle-1") == ["needle-1"]
    assert keys(admin, "q=needle") == []
    assert keys(admin, f"q=needle&before={fleet(admin, 'q=needle')['older']}") == ["needle-1"]


def test_the_figures_count_only_the_viewers_tenants(gate, client_as):
    gate.caps("1", tenant="acme")
    gate.call(usd="0.90")
    gate.call(usd="0.30", tenant="globex")
    everything = pulse.load(client_as("viewer").user, QueryDict())
    assert everything["today_nanos"] == nanos("1.20")
    assert [(use["tenant"].name, use["percent"]) for use in everything["tenants"]] == [("acme", 90), ("globex", 1)]
    bound = pulse.load(client_as("viewer", ["globex"]).user, QueryDict())
    assert (bound["today_nanos"], bound["running"], len(bound["tenants"])) == (nanos("0.30"), 1, 1)


@pytest.mark.parametrize("path", ["/", "/agents/", "/repeats/", "/audit/", "/sessions/{pk}/", "/sessions/{pk}/steps/"])
def test_a_page_takes_no_more_queries_with_more_data(gate, admin, path):
    def grow(first, last):
        for number in range(first, last):
            gate.call("tool", f"tool-{number}")
            loop(gate, "stuck", tenant=f"t{number}", agent=f"a{number}")
            gate.order(note="Go on.")

    def queries():
        admin.get(path.format(pk=gate.session().pk))
        with CaptureQueriesContext(connection) as captured:
            assert admin.get(path.format(pk=gate.session().pk)).status_code == 200
        return len(captured)

    grow(0, 2)
    few = queries()
    grow(2, 20)
    assert queries() <= few


def test_the_agents_page_flags_gaps_in_how_agents_are_connected(gate, admin):
    gate.policy("careful", preset="support")
    gate.call(usd="0.01", session="a", agent="careful")
    gate.report("0.01", "b", agent="reporter")
    gate.check(session="c", agent="vague")
    gate.record(gate.last_id, "c", result="An answer")
    response = admin.get("/agents/")
    flags = {row["name"]: (bool(row["never_asks"]), row["no_usage"]) for row in response.context["rows"]}
    assert flags == {"careful": (False, False), "reporter": (True, False), "vague": (False, True)}
    assert all(text in response.text for text in ("Support", "Never asks first", "Reports no usage"))
