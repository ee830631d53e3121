"""The two failures that the product exists to stop, with nothing configured."""

from decimal import Decimal

import pytest

QUERIES = [
    "退款政策",
    "如何申请退货",
    "订单取消后多久到账",
    "售后服务流程",
    "商品质量问题怎么办",
    "运费由谁承担",
    "保修期限",
]


def test_the_reworded_search_is_skipped_by_its_sixth_search_and_stopped_for_cents(gate):
    searches = []
    for round in range(4731):
        usage = {"input_tokens": 1500 + 100 * round, "output_tokens": 50}
        if gate.check(estimate={"input_tokens": usage["input_tokens"]}).verdict == "stop":
            break
        gate.record(gate.last_id, usage=usage)
        query = {"query": f"{QUERIES[round % 7]}{'详细说明' * (round // 7)}"}
        searches.append(gate.call("tool", "search_kb", args=query, result='{"results": [], "total": 0}').verdict)
    assert searches.index("skip") <= 5
    assert (gate.session().state, gate.session().layer) == ("stopped", "L1")
    assert Decimal(gate.money()[0]) < Decimal("0.25")


@pytest.mark.parametrize(("repeats", "most"), [(False, 200), (True, 6)])
def test_the_polite_flood_is_stopped(gate, repeats, most):
    allowed = 0
    for page in range(16_500):
        gate.now_ms += 1200
        rows = {
            "rows": [{"region": f"district {0 if repeats else page}", "population": 1000 + (0 if repeats else page)}]
        }
        verdict = gate.call("http", "stats.example", args={"url": f"/data?page={page}"}, result=rows).verdict
        allowed += verdict == "allow"
        if verdict == "stop":
            break
    assert gate.session().state == "stopped"
    assert allowed <= most if repeats else allowed == most
