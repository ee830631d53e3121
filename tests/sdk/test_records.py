"""Several records on one step: no spend is lost, and none is booked twice."""

from decimal import Decimal

import pytest

import brakeline
from tests.sdk.calls import call, records_in

USAGE = {"input_tokens": 1000, "output_tokens": 100}  # $0.0035 of gpt-4o.


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize(
    ("kind", "records", "booked"),
    [
        ("llm", [{"result": "Hi"}, {"usage": USAGE}], (1, 1100, "0.0035")),
        ("llm", [{"usage": USAGE}, {"result": "Hi"}], (1, 1100, "0.0035")),
        ("llm", [{"usage": USAGE}, {"cost_usd": "0.5"}], (1, 1100, "0.5")),
        ("llm", [{"cost_usd": "0.5"}, {"usage": USAGE}], (1, 1100, "0.5")),
        ("llm", [{"cost_usd": "0.5", "estimated": True}, {"usage": USAGE}], (1, 1100, "0.0035")),
        ("llm", [{"usage": USAGE}] * 3, (3, 3300, "0.0105")),
        ("llm", [{"result": "Hi"}, {"usage": USAGE}] * 2, (2, 2200, "0.007")),
        ("llm", [{"status": 500}, {"result": "Hi"}, {"usage": USAGE}], (2, 1100, "0.0035")),
        ("llm", [{"status": 429}, {"usage": USAGE}], (2, 1100, "0.0035")),
        ("tool", [{"result": "Hi"}, {"cost_usd": "0.5"}], (1, 0, "0.5")),
        ("tool", [{"result": "Hi"}, {"cost_usd": "0.5", "estimated": True}], (1, 0, "0.5")),
        ("tool", [{"cost_usd": "0.5"}, {"result": "Hi"}], (1, 0, "0.5")),
        ("tool", [{"cost_usd": "0.5"}, {"cost_usd": "0.25"}], (2, 0, "0.75")),
        ("tool", [{"cost_usd": "0.5"}, {"result": "Hi", "cost_usd": "0.25"}], (2, 0, "0.75")),
        ("tool", [{"result": "Timed out", "error": True}, {"result": "Hi", "cost_usd": "0.5"}], (2, 0, "0.5")),
    ],
)
def test_a_later_record_completes_the_call_or_is_a_retry(session, figures, caplog, kind, records, booked, flushed):
    with session.step(kind, "gpt-4o") as step:
        for record in records:
            step.record(**record)
            assert not flushed or session.flush()
    assert session.flush()
    found = figures()
    assert (found["steps"], found["tokens"], Decimal(found["spent_usd"])) == (*booked[:2], Decimal(booked[2]))
    assert (Decimal(found["held_usd"]), caplog.text) == (0, "")


def test_spend_that_comes_after_the_block_is_booked_once_even_through_an_outage(session, relay, figures):
    call(session).record(cost_usd=1)
    relay.mode, usual = "down", relay.mode
    call(session).record(cost_usd="0.5")
    relay.mode = usual
    assert session.flush()
    assert (figures()["steps"], figures()["spent_usd"]) == (2, "1.50")


def test_records_of_one_call_may_arrive_again_in_any_order(server, tenant):
    first = {"id": "a", "kind": "llm", "name": "gpt-4o", "result": "Hi"}
    later = [{"id": "a", "usage": USAGE}, {"id": "a", "usage": USAGE, "cost_usd": "0.5"}]
    for record in (first, *later, first, *later, later[0], {"id": "a", "usage": USAGE, "cost_usd": "9"}):
        server.step(tenant, "chat", record=[record])
    found = server.session(tenant, "chat")
    assert (found["steps"], found["tokens"], found["spent_usd"]) == (1, 1100, "0.50")


def test_a_guarded_tool_gives_its_own_cost_and_keeps_its_result(session, relay, figures):
    @brakeline.tool
    def buy(item):
        brakeline.current_step().record(cost_usd="0.25")
        return f"Bought {item}"

    buy("tea")
    with session.step("tool", "buy") as outer:
        brakeline.tool(name="buy")(lambda: "Bought milk")()
        outer.record("Bought milk", cost_usd="0.5")
    assert session.flush()
    assert (figures()["steps"], figures()["spent_usd"]) == (2, "0.75")
    assert records_in(relay)[0]["result"] == "Bought tea"
