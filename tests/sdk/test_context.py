import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import brakeline
from tests.sdk.calls import call, requests_in


async def test_each_task_and_its_threads_keep_their_own_session(connect, tenant):
    client = connect(brakeline.AsyncClient)

    async def current():
        return brakeline.current_session()

    async def agent(name):
        async with client.session(name, tenant=tenant) as session:
            seen = await asyncio.gather(current(), asyncio.to_thread(brakeline.current_session))
            return seen == [session, session] and session.parent is None

    assert all(await asyncio.gather(*map(agent, "abcdef")))
    assert brakeline.current_session() is None


def test_carry_takes_the_session_into_a_thread_pool(session, figures):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(brakeline.carry(lambda _: call(brakeline.current_session())), range(40)))
    assert figures()["steps"] == 40


def test_a_nested_session_is_a_sub_agent_that_counts_above_and_dies_with_its_parent(session, figures, order):
    client = session.client
    with client.session("child"), client.session("grandchild") as grandchild:
        call(grandchild)
        assert [figures(name)["steps"] for name in ("chat", "child", "grandchild")] == [1, 1, 1]
    assert brakeline.current_session() is session
    order(state="killed")
    with pytest.raises(brakeline.Stopped), client.session("later") as later:
        call(later)
    with client.session("apart", tenant=session.tenant, parent=False) as apart:
        call(apart)


def test_a_silent_parent_is_announced_with_its_own_agent(connect, relay, tenant):
    client = connect()
    with client.session("boss", tenant=tenant, agent="planner"), client.session("worker", agent="coder") as worker:
        call(worker)
    assert [(each["session"], each["agent"]) for each in requests_in(relay)[:2]] == [
        ("boss", "planner"),
        ("worker", "coder"),
    ]


def test_a_session_opened_inside_itself_or_for_another_tenant_is_no_sub_agent(session, figures):
    with session.client.session("chat") as again:
        call(again)
    assert figures()["state"] == "running"
    assert session.client.session(tenant="another").parent is None


def test_a_new_turn_starts_loop_detection_afresh(session):
    for _ in range(3):
        session.next_turn()
        for number in range(3):
            with session.step("tool", "search", args={"query": number}) as step:
                step.record([])
            assert step.hint is None
