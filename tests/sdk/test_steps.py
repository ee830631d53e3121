import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import TracerProvider

import brakeline
from tests.sdk.calls import call, records_in, requests_in, spend, until_stopped
from tests.support.processes import wait_for
from tests.support.server import unique


async def test_sync_and_async_steps_are_booked_on_each_database(server, tenant, tmp_path):
    async with brakeline.AsyncClient(server.url, server.agent_key, timeout_s=30, state_dir=tmp_path) as client:
        async with client.session("chat/81 退款", tenant=tenant) as session:
            spend(session, "0.25")
            async with session.step("llm", "gpt-4o", estimate=brakeline.Estimate(cost_usd=Decimal(1))) as step:
                step.record(cost_usd=0.1)
            session.report("tool", "search", result="found", cost_usd="0.05")
        assert await client.aflush()
    found = server.session(tenant, "chat/81 退款")
    assert (found["state"], found["steps"]) == ("finished", 3)
    assert (Decimal(found["spent_usd"]), Decimal(found["held_usd"])) == (Decimal("0.40"), 0)


def test_a_step_blocks_for_one_round_trip_and_its_record_rides_with_the_next(connect, relay, tenant, monkeypatch):
    client, blocking = connect(), []
    transport = client._link.api._transport
    request = transport.request
    monkeypatch.setattr(transport, "request", lambda *a: blocking.append(threading.current_thread()) or request(*a))
    session = client.session(tenant=tenant)
    for _ in range(20):
        call(session)
    assert blocking.count(threading.current_thread()) == len(relay.checks) == 20
    assert any("record" in each and "check" in each for each in requests_in(relay))


def test_a_record_with_no_next_check_goes_in_the_background(session, figures):
    spend(session, "0.25")
    wait_for(lambda: Decimal(figures()["spent_usd"]) == Decimal("0.25"))


def test_a_loop_gets_a_hint_then_skips_then_a_stop_that_cannot_be_swallowed(session):
    seen = []
    for number in range(12):
        try:
            spend(session, "0.01")
            with session.step("tool", "search_kb", args={"query": f"退款 {number}"}) as step:
                step.record({"results": [], "total": 0})
            seen.append("hint" if step.hint else "allow")
        except brakeline.Refused as refused:
            assert refused.layer == "L1" and "search_kb" in refused.message
            seen.append(type(refused).__name__)
    assert seen == ["allow"] * 3 + ["hint"] * 2 + ["Skipped"] * 2 + ["Stopped"] * 5
    assert session.stopped.closing_message


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize("then", ["running", "killed"])
def test_a_step_waits_through_a_pause(session, relay, order, way, then):
    call(session)
    order(state="paused")
    with ThreadPoolExecutor(1) as pool:
        begin = {"sync": session.begin, "async": lambda *a: asyncio.run(session.abegin(*a))}[way]
        waiting = pool.submit(begin, "tool", "next")
        wait_for(lambda: len(relay.checks) >= 3)
        assert not waiting.done()
        order(state=then)
        error = waiting.exception(30)
    assert error is None if then == "running" else (error.layer, error.state) == ("operator", "killed")


def test_waiting_on_holds_gives_up(connect, tenant, figures):
    session = connect(hold_wait_s=0.3).session("chat", tenant=tenant)
    held = session.begin("llm", "gpt-4o", estimate={"cost_usd": "4"})
    with pytest.raises(brakeline.Stopped, match=r"Gave up waiting after 0\.3 seconds"):
        spend(session, "2")
    held.record(cost_usd="0.10")
    spend(session, "2")
    assert (figures()["steps"], session.stopped) == (2, None)


class Awkward(Exception):
    @property
    def response(self):
        raise RuntimeError


class Refusal(Exception):
    status_code = 500


@pytest.mark.parametrize(("error", "usd"), [(Refusal(), 0), (TimeoutError(), 1), (Awkward(), 1)])
def test_an_exception_passes_unchanged_and_settles_the_hold(session, figures, error, usd):
    with pytest.raises(type(error)) as raised, session.step("llm", "gpt-4o", estimate={"cost_usd": "1"}):
        raise error
    assert raised.value is error and session.flush()
    assert (Decimal(figures()["spent_usd"]), Decimal(figures()["held_usd"])) == (usd, 0)


def test_an_abandoned_step_settles(session, figures):
    session.begin("llm", "gpt-4o", estimate={"cost_usd": "1"})
    gc.collect()
    wait_for(lambda: Decimal(figures()["spent_usd"]) == 1)


async def test_a_check_cancelled_in_flight_costs_nothing(session, relay, figures):
    task = asyncio.create_task(session.abegin("llm", "gpt-4o", estimate={"cost_usd": "1"}))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(wait_for, lambda: records_in(relay) and Decimal(figures()["held_usd"]) == 0)
    assert Decimal(figures()["spent_usd"]) == 0


async def test_concurrent_tasks_share_one_cap_exactly(embedded_server, connect, tenant):
    embedded_server.manage("PUT", "tenants", tenant, daily_cap_usd="1")
    session = connect(url=embedded_server.url).session(tenant=tenant)

    async def one():
        async with session.step("llm", "gpt-4o", estimate={"cost_usd": "0.10"}) as step:
            step.record(cost_usd="0.10")

    results = await asyncio.gather(*[one() for _ in range(100)], return_exceptions=True)
    assert results.count(None) == 10
    assert {each.layer for each in results if each} == {"L4"}


def test_a_kill_reaches_a_watched_step(session, order):
    told = threading.Event()
    with pytest.raises(brakeline.Stopped), session.step("tool", "crawl") as step:
        step.watch(lambda _: told.set())
        order(state="killed")
        assert told.wait(30)
        step.raise_if_stopped()


def test_a_record_that_the_console_refuses_costs_no_other_and_no_call(session, figures, caplog):
    for usd in ("0.10", "999999", "0.20"):
        session.report("tool", "buy", cost_usd=usd)
    call(session)
    assert Decimal(figures()["spent_usd"]) == Decimal("0.30")
    assert "cost_usd" in caplog.text


def test_usage_that_leaves_cached_tokens_out_of_its_total_is_still_booked(session, figures, caplog):
    session.report("llm", "gpt-4o", usage={"input_tokens": 2000, "cache_read_tokens": 18_000, "output_tokens": 500})
    assert session.flush() and figures()["tokens"] == 20_500
    assert "input_tokens must include" in caplog.text


def test_a_step_carries_its_trace_id(session, relay):
    with TracerProvider().get_tracer("agent").start_as_current_span("turn") as span:
        call(session)
    session.begin("tool", "other", trace_id="abc123").finish()
    traced = [each["check"].get("trace_id") for each in requests_in(relay) if "check" in each]
    assert traced == [f"{span.get_span_context().trace_id:032x}", "abc123"]


def test_instructions_state_the_policy_and_outlast_an_outage(embedded_server, connect, relay, tenant):
    embedded_server.manage("PUT", "policies", agent := unique("agent"), max_steps=37)
    assert "37 steps" in connect().session(tenant=tenant, agent=agent).instructions()
    relay.mode = "down"
    assert "limited" in connect().session(tenant=tenant, agent=agent).instructions()


def test_run_gives_an_answer_in_the_place_of_a_stop(connect, tenant):
    def agent():
        _, stopped = until_stopped(lambda: spend(brakeline.current_session(), "2"))
        raise RuntimeError("wrapped by a framework") from stopped

    client = connect()
    assert "had to stop" in client.session(tenant=tenant).run(agent)
    assert client.session(tenant=tenant, fallback=lambda stopped: stopped.layer).run(agent) == "L3"
    with pytest.raises(ZeroDivisionError):
        client.session(tenant=tenant).run(lambda: 1 / 0)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda s: s.begin("function", "f"), "kind is 'llm', 'tool' or 'http'"),
        (lambda s: s.begin("tool", "f", arguments={}), "Unknown argument 'arguments'"),
        (lambda s: s.begin("llm", "m", estimate={"tokens": 1}), "unknown field `tokens`"),
        (lambda s: s.report("llm", "m", usage={"prompt_tokens": 1}), "unknown field `prompt_tokens`"),
        (lambda s: s.report("llm", "m", cost_usd=-1), "zero or more"),
        (lambda s: s.begin("llm", "m", estimate=0.05), "estimate is a dict with any of .*cost_usd"),
        (lambda s: s.report("llm", "m", usage=object()), "usage is a dict with any of .*input_tokens"),
        (lambda s: s.client.session(fallback="Sorry"), "fallback is a function"),
        (lambda s: s.run(s.aflush), "session.arun"),
        (lambda s: s.client.session("x" * 201), "1 to 200 characters"),
        (lambda s: s.client.session(tenant="another", parent=s), "cannot belong"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(session, relay, mistake, words):
    with pytest.raises((ValueError, TypeError), match=words):
        mistake(session)
    assert not relay.bodies


def test_figures_are_read_as_code_computes_them(session, figures):
    with session.step("llm", "gpt-4o", estimate={"input_tokens": 4001 / 4}) as step:
        step.record(usage={"input_tokens": 1000.0, "output_tokens": 10, "cache_read_tokens": None}, cost_usd=0.1 + 0.2)
    session.flush()
    assert (figures()["tokens"], figures()["spent_usd"]) == (1010, "0.30")
