"""Jobs, threads and tasks that Python starts without the session."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar, copy_context
from itertools import count
from queue import SimpleQueue

import pytest

import brakeline
from brakeline import current_session
from tests.support.server import unique

pages = count()


@brakeline.tool
def read(page):
    return f"Chapter {page} of the book"


@pytest.fixture(autouse=True)
def no_session_left_open_by_another_test(monkeypatch):
    gc.collect()
    monkeypatch.setattr("brakeline._following._open", {})


def work():
    read(next(pages))
    return current_session()


class Worker(threading.Thread):
    """An application's own thread on a queue."""

    def __init__(self):
        super().__init__(daemon=True)
        self.jobs = SimpleQueue()
        self.start()

    def run(self):
        for job, future in iter(self.jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    def do(self, job):
        self.jobs.put((job, future := Future()))
        return future.result(60)

    def stop(self):
        self.jobs.put(None)
        self.join()


def in_a_thread(job):
    worker = Worker()
    try:
        return worker.do(job)
    finally:
        worker.stop()


def in_a_pool(job):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result()


def in_the_loops_executor(job):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(None, job)

    return asyncio.run(main())


def nested(job):
    return in_a_thread(lambda: in_a_pool(lambda: in_a_thread(job)))


@pytest.fixture(params=[in_a_thread, in_a_pool, in_the_loops_executor, nested])
def elsewhere(request):
    return request.param


def test_work_started_in_a_session_is_counted_and_killed_with_it(session, figures, order, elsewhere):
    assert elsewhere(work) is session
    assert elsewhere(lambda: session.client.session().parent) is session
    order(state="killed")
    with pytest.raises(brakeline.Stopped):
        elsewhere(work)
    assert figures()["steps"] == 1


def test_a_step_around_a_thread_and_the_guard_inside_it_count_one_call(session, figures, elsewhere):
    with session.step("tool", "read"):
        elsewhere(work)
    assert figures()["steps"] == 1


def test_no_other_context_variable_is_carried(session):
    mine = ContextVar("mine", default="unset")
    mine.set("set")
    assert in_a_pool(mine.get) == in_a_thread(mine.get) == "unset"


def test_a_shared_pool_keeps_tenants_apart_and_keeps_no_session_afterwards(connect):
    client, together = connect(), threading.Barrier(6)

    def request(_):
        with client.session(tenant=unique()) as session:
            together.wait(60)
            return all(shared.submit(current_session).result() is session for _ in range(50))

    with ThreadPoolExecutor(2) as shared, ThreadPoolExecutor(6) as server:
        assert all(server.map(request, range(6)))
        assert shared.submit(current_session).result() is None


@pytest.mark.parametrize("keys", ["unbound", "bound", "bound and named"])
def test_overlapping_requests_each_keep_their_own_thread(connect, embedded_server, keys):
    together, shared = threading.Barrier(3), connect()

    def request(tenant):
        client = shared if keys == "unbound" else connect(api_key=embedded_server.key("agent", tenant))
        with client.session("chat", tenant=None if keys == "bound" else tenant) as session:
            together.wait(60)
            try:
                assert in_a_thread(work) is session
                assert in_a_thread(lambda: client.session().parent) is session
                embedded_server.manage("PATCH", "tenants", tenant, "sessions", "chat", state="killed")
                with pytest.raises(brakeline.Stopped):
                    in_a_thread(work)
            finally:
                together.wait(60)
        return embedded_server.session(tenant, "chat")["steps"]

    with ThreadPoolExecutor(3) as server:
        assert list(server.map(request, [unique() for _ in range(3)])) == [1, 1, 1]


def test_a_worker_that_outlives_its_session_is_not_booked_to_it_for_another_tenant(
    connect, embedded_server, tenant, caplog
):
    client = connect()
    with client.session("first", tenant=tenant, agent=tenant) as first:
        worker = Worker()
        assert worker.do(work) is first
    with client.session(tenant=unique()) as second:
        own = worker.do(work)
        assert worker.do(brakeline.carry(work)) is second
        assert worker.do(lambda: client.session(tenant=tenant).parent) is None
    assert worker.do(work) is own
    worker.stop()
    booked = embedded_server.session("unattributed", own.id)
    assert (booked["steps"], booked["agent"], booked["state"]) == (2, tenant, "finished")
    assert embedded_server.session(tenant, "first")["steps"] == 1
    assert caplog.text.count("brakeline.carry()") == 1


def test_a_thread_that_outlives_its_session_is_in_doubt_if_another_tenant_was_there_before_it(connect, tenant):
    client = connect()
    with client.session(tenant=unique()):
        with client.session(tenant=tenant):
            worker = Worker()
        assert worker.do(current_session).tenant == "unattributed"
    worker.stop()


@pytest.mark.parametrize("named", [False, True])
def test_a_thread_in_doubt_books_where_its_bound_key_may(connect, embedded_server, tenant, named):
    stranger = unique()
    one, other = ({"tenant": name if named else None} for name in (tenant, stranger))
    with connect(api_key=embedded_server.key("agent", tenant)).session("chat", **one) as first:
        worker = Worker()
    with connect(api_key=embedded_server.key("agent", stranger)).session("chat", **other):
        own = worker.do(work)
    worker.stop()
    assert own is not first and embedded_server.session(tenant, own.id)["steps"] == 1


def test_a_thread_outlives_its_session_until_another_could_be_feeding_it(connect, tenant):
    client = connect()
    with client.session(tenant=tenant) as first:
        worker = Worker()
    assert worker.do(current_session) is first
    with client.session(tenant=tenant):
        own = worker.do(current_session)
    worker.stop()
    assert own is not first and (own.tenant, own.parent) == (tenant, None)


def test_work_that_brings_its_own_context_keeps_to_it(session):
    with session.client.session(tenant=session.tenant, parent=False) as other:
        others = copy_context()
    assert in_a_thread(lambda: Context().run(current_session)) is None
    assert in_a_pool(lambda: others.run(current_session)) is other


def test_following_can_be_turned_off_and_then_nothing_is_wrapped(program):
    code = """
import threading, brakeline
from concurrent.futures import ThreadPoolExecutor as Pool
before = threading.Thread.start, Pool.submit
with brakeline.Client(follow_threads=False).session(tenant="a"), Pool() as pool:
    print(pool.submit(brakeline.current_session).result(), before == (threading.Thread.start, Pool.submit))
"""
    assert program(code) == "None True"


def test_a_session_is_not_kept_alive_by_the_threads_that_it_used(connect, tenant):
    with ThreadPoolExecutor(1) as pool:
        with connect().session(tenant=tenant) as session:
            pool.submit(work).result()
            in_a_thread(work)
        pool.submit(int).result()
        gone = weakref.ref(session)
        del session
        gc.collect()
        assert gone() is None


@pytest.mark.parametrize("resume", [next, lambda stream: Context().run(next, stream)], ids=["in turns", "afresh"])
def test_generators_keep_their_sessions_apart_and_pass_them_to_jobs(connect, tenant, resume):
    client = connect()

    @contextmanager
    def helper():
        with client.session() as opened:
            yield opened

    def events(name):
        with client.session(name, tenant=name), ThreadPoolExecutor() as pool:
            while True:
                with helper() as inner:
                    assert current_session() is inner and inner.parent.id == name
                yield current_session().id + pool.submit(copy_context().run, current_session).result().id

    streams = [events("a"), events("b")]
    assert [resume(stream) for stream in streams * 2] == ["aa", "bb"] * 2
    for stream in streams:
        stream.close()
    assert current_session() is None


@pytest.mark.parametrize("way", ["helper", "stack", "active"])
def test_a_session_that_a_generator_enters_through_another_context_manager_lasts(connect, tenant, way):
    session = connect().session(tenant=tenant)

    @contextmanager
    def helper():
        with session:
            yield

    def events():
        with {"helper": helper, "stack": ExitStack, "active": session.active}[way]() as entered:
            if way == "stack":
                entered.enter_context(session)
            yield current_session()
            yield current_session()
        yield current_session()

    stream = events()
    assert [Context().run(next, stream) for _ in range(3)] == [session, session, None]


async def test_an_async_generator_resumed_in_new_tasks_passes_its_session_to_tasks(connect):
    client = connect()

    async def in_a_task(depth):
        return await asyncio.create_task(in_a_task(depth - 1)) if depth else await asyncio.to_thread(current_session)

    async def events(name):
        async with client.session(name, tenant=name):
            for _ in range(2):
                yield (await in_a_task(2)).id

    streams = [events("a"), events("b")]
    assert [await asyncio.ensure_future(anext(stream, None)) for stream in streams * 3] == [*"abab", None, None]
    assert await in_a_task(1) is None


def test_a_task_keeps_its_session_when_another_generator_runs_its_loop(connect):
    client, loop = connect(), asyncio.new_event_loop()

    async def current():
        return current_session().id

    def events(name, task=None):
        with client.session(name, tenant=name):
            yield loop.run_until_complete(task) if task else loop.create_task(current())

    first = events("a")
    second = events("b", next(first))
    assert next(second) == "a"
    for each in (first, second, loop):
        each.close()
