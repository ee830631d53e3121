import inspect

import pytest

import brakeline
from tests.sdk.calls import requests_in


def test_a_looping_tool_gets_hints_and_is_then_not_run(session):
    ran = []

    @brakeline.tool
    def search(query: str) -> dict:
        """Searches."""
        ran.append(query)
        return {"results": []}

    results = [search(f"wording {number}") for number in range(6)]
    assert results[0] == {"results": []} and "3 times" in results[3]["brakeline_hint"]
    assert len(ran) == 5 and "5 times" in results[5]
    assert (search.__doc__, list(inspect.signature(search).parameters)) == ("Searches.", ["query"])


async def test_an_async_write_runs_once_and_a_stop_is_raised(session, order):
    ran = []

    @brakeline.tool(role="write")
    async def book(day):
        ran.append(day)
        return f"Booking {len(ran)}"

    assert await book("Monday") == "Booking 1"
    assert await book(day="Monday") != "Booking 2"
    order(state="killed")
    with pytest.raises(brakeline.Stopped):
        await book("Tuesday")
    assert ran == ["Monday"]


def test_ignored_arguments_are_not_sent(session, relay):
    class Desk:
        @brakeline.tool(ignore=["customer", "note"])
        def find(self, query, customer, **more):
            return query

    Desk().find("parcel", "Ada", note="private", limit=3)
    with pytest.raises(TypeError):
        Desk().find("parcel", "Ada", "one too many")
    assert requests_in(relay)[0]["check"]["args"] == {"query": "parcel", "limit": 3}
    assert b"Ada" not in b"".join(relay.bodies)
    with pytest.raises(ValueError, match="no argument 'custmer'"):
        brakeline.tool(ignore=["custmer"])(lambda customer: None)


def test_the_size_cap_cuts_only_what_is_over_it(connect, tenant):
    echo, small = brakeline.tool(lambda value: value), {"rows": [1]}
    with connect(max_result_chars=100).session(tenant=tenant):
        assert echo(small) is small
        assert echo("x" * 5000) == "x" * 100 + "\n[Cut: 100 of 5000 characters shown. Ask for less.]"
        assert echo({"rows": list(range(500))}).startswith('{"rows":[0,1,2')


def test_a_call_seen_twice_is_counted_once(session, figures):
    with session.step("tool", "search"):
        brakeline.tool(name="search")(lambda: "found")()
    assert session.flush() and figures()["steps"] == 1


def test_outside_a_session_a_tool_runs_and_says_so(caplog):
    assert brakeline.tool(name="stray")(lambda: 7)() == 7
    assert "stray ran unguarded" in caplog.text
