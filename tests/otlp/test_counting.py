"""Each call counts once, however its spans nest, split or repeat."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents.gate.batch import run_batch
from agents.otlp import intake, tasks
from agents.otlp.models import Mark
from agents.otlp.spans import PROTOBUF
from ledger import clock
from tests.otlp.spans import CHAT_USD, around, chat, encode, new_id, span, tool

ARRIVALS = {
    "together": lambda spans: [spans],
    "one by one": lambda spans: [[each] for each in spans],
    "backwards": lambda spans: [[each] for each in reversed(spans)],
}


@pytest.fixture(params=ARRIVALS)
def deliver(request, otlp):
    """Sends every request twice, as an exporter does when a reply is lost."""

    def send(*spans):
        for batch in ARRIVALS[request.param](spans) * 2:
            otlp.send(*batch)

    return send


def test_nested_spans_are_one_call_of_the_outer_ones_session(otlp, deliver):
    inner, middle = around(chat(None), chat(None))
    middle, outer = around(middle, chat())
    inner["traceId"] = outer["traceId"]
    deliver(inner, middle, outer)
    assert (otlp.totals(), otlp.spent()) == ((1, CHAT_USD), CHAT_USD)


def test_spans_with_one_response_id_are_one_call(otlp, deliver):
    trace, same = new_id(), {"gen_ai.response.id": "msg_1"}
    deliver(chat(None, same, trace=trace), chat(more=same, trace=trace))
    assert (otlp.totals(), otlp.spent()) == ((1, CHAT_USD), CHAT_USD)


def test_a_wrappers_usage_replaces_an_inner_estimate(otlp, deliver):
    deliver(*around(chat(None, tokens=()), chat()))
    assert otlp.totals() == (1, CHAT_USD)


def test_a_tool_seen_by_two_layers_is_one_call_and_a_call_inside_it_another(otlp, deliver):
    inner, outer = around(tool(), tool())
    deliver(chat(parent=inner), tool("fetch", parent=inner), inner, outer)
    assert otlp.totals() == (3, CHAT_USD)


def test_calls_join_a_session_that_only_the_root_names(otlp, deliver):
    root = span({"session.id": "chat"})
    calls = [chat(None, parent=root), tool(session=None, parent=root)]
    deliver(*calls, root)
    assert otlp.totals() == (2, CHAT_USD)


def test_each_attempt_beneath_a_wrapper_counts(otlp):
    failed, answered, outer = chat(tokens=(), error="Error code: 500"), chat(), chat()
    otlp.send(around(failed, outer)[0], *around(answered, outer))
    assert otlp.totals() == (2, CHAT_USD)


def test_equal_calls_side_by_side_all_count(otlp):
    root = span({})
    otlp.send(*[chat(parent=root) for _ in range(3)], *[chat(more={"gen_ai.response.id": "1"}) for _ in range(2)])
    assert otlp.totals() == (5, "0.0175")


SECOND_NS = (time.time_ns() // 10**9 - 1) * 10**9
ROOT = span({})


def traced(scope, start_ms, end_ms, parent=ROOT, **options):
    times = {"startTimeUnixNano": start_ms, "endTimeUnixNano": end_ms}
    return (
        chat(parent=parent, **options) | {"scope": scope} | {k: str(SECOND_NS + ms * 10**6) for k, ms in times.items()}
    )


@pytest.mark.parametrize("parent", [ROOT, None], ids=["siblings", "two roots"])
def test_instrumentations_of_one_client_count_a_call_once(otlp, deliver, parent):
    deliver(traced("inner", -898, -2, parent), traced("middle", -899, 1, parent), traced("outer", -900, 3, parent))
    assert (otlp.totals(), otlp.spent()) == ((1, CHAT_USD), CHAT_USD)


def test_the_instrumentation_is_read_from_either_encoding(either):
    either.send(traced("inner", 2, 498), traced("outer", 0, 500))
    assert either.totals() == (1, CHAT_USD)


def test_equal_parallel_calls_that_are_each_traced_twice_count_once_each(otlp, deliver):
    deliver(*[traced("inner", n + 1, 499 + n) for n in range(4)], *[traced("outer", n, 500 + n) for n in range(5)])
    assert otlp.totals()[0] == 5


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (traced("a", 0, 500), traced("a", 2, 498)),
        (traced("a", 0, 500), traced("", 2, 498)),
        (traced("a", 0, 500), traced("b", 5, 505)),
        (traced("a", 0, 500), traced("b", 100, 498)),
        (traced("a", 0, 500), traced("b", 2, 400)),
        (traced("a", 0, 500), traced("b", 2, 498, tokens=(1000, 101))),
        (traced("a", 0, 500, tokens=()), traced("b", 2, 498, tokens=())),
        (traced("a", 0, 500), traced("b", 2, 498, more={"gen_ai.request.model": "gpt-4o-mini"})),
        (traced("a", 0, 500), traced("b", 2, 498, span({}, parent=ROOT))),
        (traced("a", 0, 500, more={"gen_ai.response.id": "1"}), traced("b", 2, 498, more={"gen_ai.response.id": "2"})),
        (traced("a", 0, 500, None), traced("b", 2, 498, None, session="another")),
    ],
)
def test_parallel_calls_that_differ_in_anything_both_count(either, one, other):
    either.send(one, other)
    assert len(either.rows()) == 2


def test_a_large_batch_sent_to_two_processes_at_once_is_booked_once(otlp):
    calls, urls = [chat(f"s{number % 7}") for number in range(1200)], [otlp.server.url, otlp.server.second_url]
    assert otlp.server.agent_key
    with ThreadPoolExecutor(2) as pool:
        statuses = set(pool.map(lambda url: otlp.export(*calls, url=url).status_code, urls))
    assert 200 in statuses and statuses <= {200, 503}
    assert (len(otlp.rows()), otlp.spent()) == (1200, "4.20")


def test_a_call_that_was_checked_is_not_booked_again_from_its_span(otlp):
    trace = new_id()
    otlp.server.step(otlp.tenant, "chat", check={"id": "a", "kind": "llm", "name": "gpt-4o", "trace_id": trace})
    otlp.send(chat(more={"gen_ai.response.model": "gpt-4o-2024-08-06"}, trace=trace), tool(trace=trace))
    assert [step["name"] for step in otlp.rows()] == ["gpt-4o", "search"]


def test_a_trace_that_names_its_session_late_becomes_its_sub_agent(gate):
    root, gate.now_ms = span({"session.id": "chat"}), clock.now_ms()
    for each in (chat(None, parent=root), root, chat(None, parent=root)):
        export = intake.decode(encode([each], {"brakeline.tenant": "acme"}, PROTOBUF), PROTOBUF)
        run_batch(intake.prepare(gate.key, export))
    early = gate.session(f"trace-{root['traceId']}")
    assert (early.parent, early.steps, gate.money("chat")) == (gate.session("chat"), 1, ("0.007", "0.00"))


def test_old_marks_are_forgotten(db):
    now_ms = clock.now_ms()
    for name, age_ms in (("old", tasks.KEEP_MS + 1000), ("new", 0), ("out of order", tasks.KEEP_MS + 1000)):
        Mark.objects.create(tenant_id=1, trace_id="t", name=name, at_ms=now_ms - age_ms)
    tasks.forget_marks()
    assert [mark.name for mark in Mark.objects.all()] == ["new"]
