import uuid

import pytest

from agents.rules import loops
from tests.loops.agent import NOTHING, Agent


def test_three_empty_searches_and_a_hit_carry_on():
    agent = Agent()
    for round_ in range(10):
        for word in ["now", "today", "please"]:
            agent.call("search", {"query": f"how do I get a refund {word} {round_}"}, NOTHING)
        agent.call("search", {"query": f"how do I get a refund fast {round_}"}, {"results": [f"article {round_}"]})
    assert agent.first_refused is None


@pytest.mark.parametrize(
    "page",
    [
        lambda n: {"items": [{"id": 2 * n}, {"id": 2 * n + 1}], "errors": []},
        lambda n: {"id": n, "tags": []},
        lambda n: [str(uuid.uuid4())],
        lambda n: f"page {n}",
        lambda n: {"error": None, "value": n},
        lambda n: f"2027-01-01T10:{n // 60:02}:{n % 60:02}",
    ],
)
def test_paging_with_new_content_is_left_alone(page):
    agent = Agent()
    for number in range(150):
        agent.call("list_items", {"page": number}, page(number))
    assert agent.undisturbed


def test_a_cursor_that_the_tool_keeps_itself_is_left_alone():
    agent = Agent()
    for number in range(150):
        agent.call("next_page", {}, {"items": [{"id": number}]})
    assert agent.undisturbed


def test_the_same_click_between_new_pages_is_left_alone():
    agent = Agent()
    for number in range(50):
        agent.call("click", {"button": "next"}, "clicked")
        agent.call("scroll", {"to": "end"}, "scrolled")
        agent.call("read_page", {}, f"page {number}")
    assert agent.undisturbed


@pytest.mark.parametrize(
    ("name", "args", "result", "extra"),
    [
        ("write_file", lambda n: {"path": f"f{n}.txt", "content": "x"}, "ok", {}),
        ("writeFile", lambda n: {"path": f"f{n}.txt"}, "", {}),
        ("fs", lambda n: {"path": f"f{n}.txt"}, "ok", {}),
        ("fs", lambda n: {"path": f"f{n}.txt"}, {"success": True}, {}),
        ("fs", lambda n: {"path": f"f{n}.txt", "content": "x"}, {}, {}),
        ("editor", lambda n: {"command": "create", "path": f"f{n}.txt"}, "Finished.", {}),
        ("bash", lambda n: {"command": f"echo x > f{n}.txt"}, "", {}),
        ("shell", lambda n: {"command": ["bash", "-lc", f"touch f{n}"]}, "", {}),
        ("run_sql", lambda n: {"query": f"INSERT INTO t VALUES ({n})"}, [], {}),
        ("api.example", lambda n: f"/rows/{n}", "", {"kind": "http", "method": "put", "status": 200}),
        ("api.example", lambda n: {"row": n}, "", {"kind": "http", "method": "POST", "status": 201}),
        ("存档", lambda n: {"n": n}, "好", {"role": "write"}),
    ],
)
def test_a_batch_of_writes_with_one_answer_is_left_alone(name, args, result, extra):
    agent = Agent()
    for number in range(30):
        agent.call(name, args(number), result, **extra)
    assert agent.undisturbed


@pytest.mark.parametrize(
    "status",
    [
        lambda n: f"{n}%",
        lambda n: {"job_id": "j1", "progress": n, "results": []},
        lambda n: f"downloaded {n * 10_000_000} bytes",
    ],
)
@pytest.mark.parametrize("name", ["job_status", "job"])
def test_polling_that_advances_is_left_alone(name, status):
    agent = Agent()
    for percent in range(5, 101, 5):
        agent.call(name, {"job": "j1"}, status(percent))
    assert agent.undisturbed


@pytest.mark.parametrize("editor", ["edit_file", "tweak"])
@pytest.mark.parametrize("same_edit", [False, True])
def test_editing_and_rerunning_tests_with_fewer_failures_is_left_alone(editor, same_edit):
    agent = Agent()
    for failures in range(20, 0, -1):
        agent.call(editor, {"path": "a.py", "line": 0 if same_edit else failures}, "changed")
        agent.call("run_tests", {}, f"{failures} failed in 0.5s", error=True)
    assert agent.undisturbed


def test_the_same_failure_after_each_new_edit_is_left_alone():
    agent = Agent()
    for line in range(20):
        agent.call("bash", {"command": f"sed -i '{line}d' a.py"}, "")
        agent.call("bash", {"command": "pytest"}, "1 failed", error=True)
    assert agent.undisturbed


def test_parallel_calls_are_not_judged_by_results_that_have_not_come():
    agent = Agent()
    calls = [agent.check("search", {"query": "refund"}) for _ in range(40)]
    assert agent.undisturbed
    for number, call in reversed(list(enumerate(calls))):
        assert agent.record(call, f"hit {number}") == 0


def test_calls_that_never_ran_leave_no_trace():
    agent = Agent()
    for _ in range(10):
        call = agent.check("create_event", {"title": "Lunch"}, role="write")
        loops.observe(agent.state, call, None, agent.now_ms)
    assert agent.undisturbed


def test_a_declared_write_that_failed_may_be_tried_again():
    agent = Agent()
    agent.call("create_event", {"title": "Lunch"}, "timeout", role="write", error=True)
    agent.call("create_event", {"title": "Lunch"}, {"id": 1}, role="write")
    assert agent.undisturbed


@pytest.mark.parametrize(("kind", "args"), [("tool", None), ("tool", {"q": 1}), ("llm", None), ("llm", {})])
def test_unknown_content_is_never_equal_or_empty(kind, args):
    agent = Agent()
    for _ in range(30):
        agent.call("x", args, None, kind=kind)
    assert agent.undisturbed


def test_a_digest_tells_apart_results_whose_visible_parts_are_equal():
    agent = Agent()
    for number in range(30):
        agent.call("read", {}, "x" * 900 + "…", digest=str(number))
    assert agent.undisturbed


def test_digests_alone_are_enough_to_see_a_repeat():
    agent = Agent()
    for _ in range(4):
        if call := agent.check("read", None, digest="a"):
            agent.record(call, None, digest="b")
    assert agent.first_refused == 4


@pytest.mark.parametrize("extra", [{"role": "exempt"}, {"useful": True}])
def test_an_exempt_tool_or_a_useful_record_is_left_alone(extra):
    agent = Agent()
    for _ in range(30):
        agent.call("search", {"query": "refund"}, NOTHING, **extra)
    assert agent.undisturbed


def test_failed_model_requests_may_be_retried():
    agent = Agent()
    for _ in range(20):
        agent.call("gpt-4o", {"messages": ["hi"]}, None, kind="llm", error=True, status=500)
    assert agent.undisturbed
