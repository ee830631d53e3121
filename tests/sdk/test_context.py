import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context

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


@pytest.mark.parametrize("through_a_lambda", [False, True])
async def test_carry_takes_the_session_to_an_async_job_that_another_tenant_awaits(connect, tenant, through_a_lambda):
    client = connect()

    async def job():
        await asyncio.sleep(0)
        return brakeline.current_session()

    async with client.session(tenant=tenant) as owner:
        carried = brakeline.carry((lambda: job()) if through_a_lambda else job)
    async with client.session(tenant=f"{tenant}-other") as other:
        assert await carried() is owner
        assert brakeline.current_session() is other
    assert inspect.iscoroutinefunction(carried) is not through_a_lambda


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


def test_a_session_lasts_in_a_generator_that_is_resumed_in_new_contexts(connect, tenant, figures):
    client, read = connect(), brakeline.tool(name="read")(lambda page: f"Chapter {page}")

    def events(name):
        with client.session(name, tenant=tenant):
            for page in range(3):
                yield read(page)
            with client.session(f"{name}-helper"):
                yield read(3)

    streams = [events("a"), events("b")]
    for stream in streams * 5:
        Context().run(next, stream, None)
        assert brakeline.current_session() is None
    assert [(figures(name)["steps"], figures(name)["state"]) for name in "ab"] == [(4, "finished")] * 2


async def test_a_session_lasts_in_an_async_generator_that_is_resumed_in_new_tasks(connect, tenant):
    async def events():
        async with connect().session(tenant=tenant) as session:
            for _ in range(2):
                yield brakeline.current_session() is session

    stream = events()
    assert [await asyncio.ensure_future(anext(stream, None)) for _ in range(3)] == [True, True, None]


def test_carried_generators_keep_their_sessions_apart_and_pass_them_to_threads(connect, tenant, figures):
    client = connect()

    @brakeline.carry
    def events(name):
        with client.session(name, tenant=tenant) as session, ThreadPoolExecutor() as pool:
            call(session)
            while True:
                yield pool.submit(copy_context().run, brakeline.current_session).result().id

    streams = [events("a"), events("b")]
    assert [next(stream) for stream in streams * 2] == list("abab")
    assert brakeline.current_session() is None
    for stream in streams:
        stream.close()
    assert (figures("b")["parent"], figures("b")["state"]) == (None, "finished")
