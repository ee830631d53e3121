import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import brakeline
from tests.sdk.calls import call, spend, until_stopped
from tests.sdk.relay import problem
from tests.support.processes import wait_for

CRASHING_AGENT = """
import os, brakeline
client, ran = brakeline.Client(timeout_s=30), 0
try:
    while ran < 12:
        with client.session("chat", tenant=os.environ["TENANT"]).step("tool", "buy", args=os.urandom(8).hex()) as step:
            step.record(os.urandom(8).hex(), cost_usd="0.01")
        ran += 1
except brakeline.Stopped:
    pass
client.flush()
print(ran, flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("mode", ["down", (502, b"Bad gateway"), (503, b"No upstream"), (200, b"<p>Maintenance</p>")])
def test_an_agent_goes_on_for_its_allowance_and_all_is_booked_afterwards(session, relay, figures, mode):
    call(session)
    relay.mode = mode
    ran, stopped = until_stopped(lambda: call(session, cost_usd="0.01"))
    assert (ran, stopped.rule) == (20, "outage") and "20 unchecked steps" in stopped.message
    relay.mode = "up"
    assert not call(session).unchecked
    assert (figures()["steps"], Decimal(figures()["spent_usd"])) == (22, Decimal("0.20"))


def test_the_allowance_and_the_records_survive_restarts(program, relay, figures):
    relay.mode = "down"
    assert [program(CRASHING_AGENT) for _ in range(3)] == ["12", "8", "0"]
    relay.mode = "up"
    assert program(CRASHING_AGENT) == "12"
    assert (figures()["steps"], Decimal(figures()["spent_usd"])) == (32, Decimal("0.32"))


def test_only_a_successful_check_refills_the_allowance(connect, relay, tenant):
    client = connect(on_outage=brakeline.Allowance(steps=3))

    def outage():
        relay.mode = "down"
        ran, _ = until_stopped(lambda: call(client.session(tenant=tenant)))
        relay.mode = "up"
        return ran

    assert outage() == 3
    assert client.flush()
    assert outage() == 0
    call(client.session(tenant=tenant))
    assert outage() == 3


def test_threads_share_one_allowance(session, relay):
    relay.mode = "down"
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: until_stopped(lambda: call(session))[0], range(8))) == 20


def test_the_allowance_ends_with_time(connect, relay, tenant):
    relay.mode = "down"
    session = connect(on_outage=brakeline.Allowance(steps=1000, seconds=0.2)).session(tenant=tenant)
    assert call(session).unchecked
    assert "0.2 seconds" in until_stopped(lambda: call(session), 1000)[1].message


@pytest.mark.parametrize(("cap", "calls", "words"), [("5", 4, "allowance of $2"), ("1.25", 2, "last known budget")])
def test_the_allowance_ends_with_money(session, relay, order, cap, calls, words):
    call(session)
    order(max_cost_usd=cap)
    call(session)
    relay.mode = "down"
    ran, stopped = until_stopped(lambda: spend(session, "0.50"))
    assert ran == calls and words in stopped.message


@pytest.mark.parametrize("on_outage", ["allowance", "open"])
def test_a_stopped_session_and_its_sub_agents_stay_stopped(session, connect, relay, order, tenant, on_outage):
    call(session)
    order(state="killed")
    until_stopped(lambda: call(session))
    relay.mode = "down"
    restarted = connect(on_outage=on_outage)
    for names in ({"id": "chat"}, {"id": "child", "parent": "chat"}):
        with pytest.raises(brakeline.Stopped) as raised:
            call(restarted.session(tenant=tenant, **{"parent": False} | names))
        assert raised.value.state == "killed"
    assert call(restarted.session(tenant=tenant, parent=False)).unchecked


def test_an_outage_does_not_end_a_pause(connect, relay, order, tenant):
    session = connect(max_wait_s=0.2).session("chat", tenant=tenant)
    call(session)
    order(state="paused")
    for relay.mode in ("up", "down"):
        with pytest.raises(brakeline.Stopped, match="Gave up waiting"):
            call(session)


def test_closed_runs_nothing_and_open_runs_everything(connect, relay, tenant, figures):
    relay.mode = "down"
    assert until_stopped(lambda: call(connect(on_outage="closed").session(tenant=tenant)))[0] == 0
    session = connect(on_outage="open").session("chat", tenant=tenant)
    assert all(call(session).unchecked for _ in range(30))
    assert not session.flush()
    relay.mode = "up"
    wait_for(lambda: session.flush() and figures()["steps"] == 30)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_console_means_wait(session, relay, figures, status):
    relay.mode = status, problem(status)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(call, session)
        wait_for(lambda: len(relay.checks) >= 3)
        relay.mode = "up"
        assert not waiting.result(30).unchecked
    assert figures()["steps"] == 1


def test_lost_replies_book_nothing_twice(session, relay, figures):
    relay.mode = "deaf"
    for _ in range(5):
        assert spend(session, "0.25").unchecked
    relay.mode = "up"
    assert session.flush()
    assert (figures()["steps"], Decimal(figures()["spent_usd"]), Decimal(figures()["held_usd"])) == (5, 1.25, 0)


def test_a_hold_granted_in_a_lost_reply_is_released_if_the_call_does_not_run(connect, relay, tenant, figures):
    relay.mode = "deaf"
    session = connect(on_outage="closed").session("chat", tenant=tenant)
    until_stopped(lambda: spend(session, "1"))
    relay.mode = "up"
    assert session.flush()
    assert (Decimal(figures()["spent_usd"]), Decimal(figures()["held_usd"])) == (0, 0)


@pytest.mark.parametrize("mode", ["silent", "trickle"])
async def test_a_console_that_never_answers_costs_one_timeout_and_no_event_loop(connect, relay, tenant, mode):
    relay.mode = mode
    session = connect(timeout_s=1).session(tenant=tenant)
    check, ticks = asyncio.create_task(session.abegin("tool", "first")), 0
    while not check.done():
        ticks += 1
        await asyncio.sleep(0.001)
    assert ticks > 5 and check.result().unchecked
    assert call(session).unchecked and len(relay.checks) == 1


def test_exit_is_prompt_when_the_console_never_answers_and_nothing_is_lost(program, connect, relay, figures):
    relay.mode = "silent"
    seconds = program("""
import atexit, os, time
atexit.register(lambda: print(time.monotonic() - left_at))
import brakeline
brakeline.Client(timeout_s=100).session("chat", tenant=os.environ["TENANT"]).report("tool", "buy", cost_usd="0.25")
left_at = time.monotonic()
""")
    assert float(seconds) < 50, "Exit must not wait for a check's timeout. bench/sdk.py has the real figure."
    relay.mode = "up"
    assert connect().flush() and Decimal(figures()["spent_usd"]) == Decimal("0.25")


def test_a_flush_that_gave_up_is_no_reason_to_skip_the_next_check(connect, relay, tenant):
    with connect().session(tenant=tenant) as session:
        call(session)
        wait_for(session.flush)
        relay.mode = "silent"
    relay.mode = "up"
    assert not call(session).unchecked


def test_a_real_server_is_killed_and_comes_back(own_server, tenant, tmp_path):
    with brakeline.Client(own_server.url, own_server.agent_key, timeout_s=30, state_dir=tmp_path) as client:
        session = client.session("chat", tenant=tenant)
        spend(session, "0.25")
        own_server.kill()
        assert spend(session, "0.25").unchecked
        own_server.start()
        wait_for(lambda: Decimal(own_server.session(tenant, "chat")["spent_usd"]) == Decimal("0.50"))


def test_the_allowance_binds_where_the_disk_cannot_be_used(connect, relay, tenant, tmp_path, caplog):
    (tmp_path / "file").touch()
    relay.mode = "down"
    session = connect(state_dir=tmp_path / "file" / "folder").session(tenant=tenant)
    assert until_stopped(lambda: call(session))[0] == 20
    assert "BRAKELINE_STATE_DIR" in caplog.text


def test_a_late_record_keeps_its_own_time(session, relay):
    relay.mode = "down"
    before = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    session.report("tool", "buy", cost_usd="1")
    assert not session.flush()
    relay.mode = "up"
    assert session.flush()
    assert relay.bodies[-1].decode().partition('"occurred_at":"')[2] >= before


def test_waiting_records_pass_from_one_unbound_key_to_the_next(program, connect, relay, embedded_server, figures):
    relay.mode = "down"
    assert program(CRASHING_AGENT) == "12"
    relay.mode = "up"
    client = connect(api_key=embedded_server.key())
    wait_for(client.flush)
    assert figures()["steps"] == 12


def test_waiting_records_pass_to_a_new_key_of_the_same_tenant_alone(
    program, connect, relay, embedded_server, tenant, figures
):
    old, other, new = (embedded_server.key(tenant=name) for name in (tenant, f"{tenant}-other", tenant))
    relay.mode = "down"
    program(f"import brakeline; brakeline.Client(api_key={old!r}).session('chat').report('tool', 'buy', cost_usd=0.25)")
    relay.mode = "up"

    with connect(api_key=other).session("own") as session:
        call(session)
    for name in (tenant, f"{tenant}-other"):
        assert embedded_server.api("GET", "tenants", name, "sessions", "chat").status_code == 404

    with connect(api_key=new).session("chat") as session:
        call(session, cost_usd="0.50")
    assert session.flush()
    assert (figures()["steps"], Decimal(figures()["spent_usd"])) == (2, Decimal("0.75"))
