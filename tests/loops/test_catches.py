import random
import uuid

import pytest

from tests.loops.agent import NOTHING, Agent

CHINESE = ["退款政策", "如何申请退货", "订单取消后多久到账", "售后服务流程", "会员积分规则", "发票怎么开", "运费谁承担"]
ENGLISH = ["refund policy", "how to return", "money back", "cancel order", "warranty", "invoices", "shipping fees"]


@pytest.mark.parametrize("queries", [CHINESE, ENGLISH], ids=["chinese", "english"])
@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (lambda query: NOTHING, False),
        (lambda query: '{"results": [], "total": 0}', False),
        (lambda query: [], False),
        (lambda query: "", False),
        (lambda query: {"query": query, "hits": {"hits": [], "total": 0}, "request_id": str(uuid.uuid4())}, False),
        (lambda query: f"No articles match {query!r}", False),
        (lambda query: f"未找到与“{query}”相关的内容", False),
        (lambda query: "Leider nichts gefunden", False),
        (lambda query: "index unavailable", True),
        (lambda query: f"Error: cannot parse {query}", False),
    ],
)
def test_a_reworded_search_gets_a_hint_after_three_and_is_skipped_by_the_sixth(queries, answer, error):
    agent = Agent()
    for query in queries[:6]:
        agent.think(seconds=12)
        agent.call("search_kb", {"query": query}, answer(query), error=error)
    assert agent.verdicts == [None, None, None, "hint", "hint", "skip"]


def test_the_skip_says_what_happened_and_what_to_do():
    agent = Agent()
    for query in ENGLISH[:6]:
        agent.call("search_kb", {"query": query}, NOTHING)
    assert agent.findings[-1].rule == "no_progress"
    assert agent.findings[-1].message == (
        "search_kb returned nothing 5 times in a row. "
        "Try a different approach, answer with what you have, or ask a person."
    )


@pytest.mark.parametrize("names", [["search"], ["search", "lookup", "find", "grep"], ["bash"]])
def test_a_stricter_policy_skips_exactly_the_fourth_fruitless_call(names):
    agent = Agent(fruitless_calls=3)
    for place, query in enumerate(ENGLISH[:4]):
        agent.call(names[place % len(names)], {"query": query}, NOTHING)
    assert agent.first_refused == 4


def test_a_looser_policy_is_honoured_by_every_rule():
    agent = Agent(fruitless_calls=20)
    for number in range(25):
        agent.call("search", {"query": f"the refund policy for damaged goods {number}"}, NOTHING)
    assert 15 < agent.first_refused <= 21


@pytest.mark.parametrize(
    "stem",
    ["如何申请订单的退款和退货", "как вернуть деньги за мой заказ", "วิธีขอคืนเงินสำหรับคำสั่งซื้อ", "how do I get a refund"],
)
def test_near_identical_rewordings_are_skipped_sooner_than_new_attempts(stem):
    reworded, varied = Agent(), Agent()
    for place, word in enumerate(["now", "today", "please", "fast", "again", "online", "free", "soon"]):
        reworded.call("shell", {"command": f"kb {stem} {word}"}, "the same article")
        varied.call("shell", {"command": f"{word} {place}"}, "the same article")
    assert reworded.findings[reworded.first_refused - 1].rule == "rewording"
    assert varied.first_refused is None


def test_thinking_aloud_between_searches_is_not_progress():
    agent = Agent()
    for query in ENGLISH:
        agent.call("search", {"query": query}, NOTHING)
        agent.call("think", {"thought": f"{query} failed"}, "ok")
    assert agent.first_refused == 11


def test_the_same_call_with_the_same_result_gets_a_hint_and_then_a_skip():
    agent = Agent()
    for _ in range(4):
        agent.call("get_order", {"id": 7, "full": True}, {"state": "shipped"})
    assert agent.verdicts == [None, None, "hint", "skip"]
    assert agent.findings[-1].rule == "repeated_call"


def test_the_order_of_keys_makes_no_difference():
    agent = Agent()
    for args in [{"a": 1, "b": 2}, {"b": 2, "a": 1}] * 2:
        agent.call("get", args, dict(args))
    assert agent.findings[-1].rule == "repeated_call"


def test_rising_page_numbers_with_one_body_are_skipped_by_the_seventh():
    agent = Agent()
    for page in range(7):
        agent.call("stats.example", f"/rows?page={page}", {"rows": [1, 2, 3]}, kind="http", status=200, after_s=1.2)
    assert agent.first_refused <= 7


@pytest.mark.parametrize(("name", "result"), [("fetch_page", {"ok": True}), ("book_search", NOTHING)])
def test_a_read_is_not_mistaken_for_a_batch_of_writes(name, result):
    agent = Agent()
    for page in range(6):
        agent.call(name, {"page": page}, result)
    assert agent.first_refused == 6


def test_alternating_offsets_are_skipped_by_the_seventh():
    agent = Agent()
    for offset in [0, 100] * 4:
        agent.call("list_rows", {"offset": offset}, {"rows": [offset, offset + 1]})
    assert agent.first_refused <= 7


@pytest.mark.parametrize("period", range(2, 17))
def test_a_cycle_is_caught_early_in_its_second_or_third_round(period):
    agent = Agent()
    for place in range(3 * period + 2):
        agent.call(f"tool_{place % period}", {"item": place % period}, f"answer {place % period}", after_s=1)
    assert period < agent.first_refused <= period + 6
    assert agent.findings[agent.first_refused - 1].rule == "cycle"


def test_a_cycle_of_writes_that_undo_each_other_is_caught():
    agent = Agent()
    for value in ["on", "off"] * 8:
        agent.call("set_flag", {"value": value}, "ok")
    assert 6 < agent.first_refused <= 12


@pytest.mark.parametrize(
    "stamped",
    [
        lambda n: {"items": ["a"], "timestamp": f"2027-01-{n + 1:02}T1{n}:00:{n:02}Z"},
        lambda n: {"items": ["a"], "ts": 1_800_000_000.5 + n, "requestId": uuid.uuid4().hex},
        lambda n: f"[Sat, {n + 1:02} Jan 2027 10:0{n}:00 GMT] queue is busy (request id: {uuid.uuid4()})",
        lambda n: f"3 passed in {n}.{n}7s",
        lambda n: {"items": ["word " * 300], "meta": {"trace_id": uuid.uuid4().hex, "took_ms": 7**n}},
    ],
)
@pytest.mark.parametrize("args", [lambda n: {"page": n}, lambda n: {}], ids=["changing", "same"])
def test_times_and_request_ids_are_not_new_content(stamped, args):
    agent = Agent()
    for number in range(7):
        agent.call("fetch", args(number), stamped(number))
    assert agent.first_refused <= 7


def test_a_long_stamped_result_is_recognised_though_its_digest_changes():
    agent = Agent()
    for number in range(6):
        agent.call("fetch", {}, {"body": "x" * 900 + "…", "request_id": f"r{number}"}, digest=str(number))
    assert agent.first_refused <= 6


@pytest.mark.parametrize(
    ("name", "receipt"),
    [
        ("create_event", lambda n: {"id": n, "guests": ["ann"]}),
        ("create_event", lambda n: {"eventId": "".join(random.Random(n).sample("abcdefghij", 8))}),
        ("create_event", lambda n: f"Created event evt_{n}"),
        ("calendar", lambda n: {"event_id": f"evt_{n}", "status": "created"}),
        ("calendar", lambda n: f"Booked as {uuid.uuid4()}"),
    ],
)
def test_an_undeclared_write_repeated_with_a_new_id_each_time_is_skipped_by_the_sixth(name, receipt):
    agent = Agent()
    for number in range(6):
        agent.call(name, {"title": "Lunch"}, receipt(number))
    assert agent.first_refused <= 6


def test_a_slowly_repeated_write_is_not_taken_for_a_poller():
    agent = Agent()
    for number in range(6):
        agent.call("send_email", {"to": "ann"}, {"id": number}, after_s=30)
    assert agent.findings[agent.first_refused - 1].rule == "repeated_write"


def test_a_declared_write_is_skipped_the_second_time_even_much_later_or_in_flight():
    agent = Agent()
    first = agent.check("create_event", {"title": "Lunch"}, role="write")
    assert agent.call("create_event", {"title": "Lunch"}, {"id": 2}, role="write") == "skip"
    agent.record(first, {"id": 1})
    for page in range(100):
        agent.call("read", {"page": page}, f"page {page}")
    assert agent.call("create_event", {"title": "Lunch"}, {"id": 3}, role="write") == "skip"
    assert agent.call("create_event", {"title": "Dinner"}, {"id": 4}, role="write") is None


def test_writes_that_are_rejected_in_words_are_not_progress():
    agent = Agent()
    for day in range(6):
        agent.call("book_flight", {"day": day}, {"error": f"no seats on day {day}"})
    assert agent.first_refused == 6


def test_a_repeated_model_request_gets_hints_and_a_stop_but_never_a_skip():
    agent = Agent()
    for number in range(6):
        agent.call("gpt-4o", {"messages": ["hi"]}, f"reply {number}", kind="llm")
    assert agent.verdicts == [None, None, None, "hint", "hint", "stop"]


def test_a_record_can_say_that_new_content_was_useless():
    agent = Agent()
    for number in range(6):
        agent.call("search", {"query": number}, f"advert {number}", useful=False)
    assert agent.first_refused == 6
