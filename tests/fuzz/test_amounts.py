import pytest
from msgspec import Raw
from msgspec.json import encode

from agents import keys
from agents.finance import checking
from agents.gate.intake import MAX_CALL_USD
from ledger import clock
from ledger.spend import summaries
from tests.gate.harness import Harness

WRONG = ("-1", "-0.000000001", "-1e-999", "1e30", "1e999999999", str(2**63), "NaN", "sNaN", "Infinity", "-Infinity")
CALL = {"id": "b", "kind": "llm", "name": "gpt-4o"}


def places(amount):
    yield {"record": [CALL | {"cost_usd": amount}]}
    yield {"record": [{"id": "held", "cost_usd": amount}]}
    yield {"check": CALL | {"estimate": {"cost_usd": amount}}}
    for field in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"):
        yield {"record": [CALL | {"usage": {field: amount}}]}
        yield {"check": CALL | {"estimate": {field: amount}}}
    yield {"record": [CALL | {"usage": {"output_tokens": amount}}]}
    yield {"check": CALL | {"estimate": {"max_output_tokens": amount}}}


def test_no_negative_huge_or_non_finite_amount_is_taken(server, tenant):
    held = CALL | {"id": "held", "estimate": {"cost_usd": "0.50"}}
    server.step(tenant, "chat", record=[CALL | {"id": "a", "cost_usd": "1"}], check=held)
    before = server.session(tenant, "chat")
    headers = {"Authorization": f"Bearer {server.agent_key}"}
    for amount in (*WRONG, *map(Raw, WRONG)):
        body = encode([{"tenant": tenant, "session": "chat"} | fields for fields in places(amount)])
        answer = server.http.post("/api/v1/steps", content=body, headers=headers).json()
        # A bare NaN is not JSON, so then the whole body is refused.
        assert {each.get("status") for each in (answer if isinstance(answer, list) else [answer])} == {400}, body
    assert server.session(tenant, "chat") == before
    assert (before["spent_usd"], before["held_usd"]) == ("1.00", "0.50")


@pytest.mark.parametrize("field", ["cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"])
def test_an_estimate_whose_parts_exceed_its_total_holds_no_negative_amount(db, field):
    gate = Harness()
    gate.check(estimate={"input_tokens": 1, field: 10**6, "max_output_tokens": 1})
    assert gate.session().held_nanos >= 0


def test_a_flood_of_the_dearest_records_overflows_no_sum(db, client, client_as, monkeypatch):
    """Each record stands for a hundred of the dearest, to reach in a thousand what would take 100,000."""
    monkeypatch.setattr("agents.gate.intake.MAX_CALL_USD", 100 * MAX_CALL_USD)
    monkeypatch.setattr("agents.gate.records.MAX_CALL_NANOS", 100 * MAX_CALL_USD * 10**9)
    gate = Harness()
    gate.now_ms = clock.now_ms()
    for number in range(6):
        records = [CALL | {"id": str(each), "cost_usd": 100 * MAX_CALL_USD} for each in range(400)]
        gate.now_ms -= number % 2 * 24 * clock.HOUR_MS
        gate.send(f"s{number}", tenant=f"t{number % 3}", record=records)
    assert gate.report("0.25", "honest", tenant="t0").state == "running"
    assert gate.report("101", "dear").field == "record[0].cost_usd"
    summaries.fold()
    headers = {"Authorization": f"Bearer {keys.create_key('admin')}"}
    for path in ("/metrics", "/api/v1/spend", "/api/v1/tenants/t0"):
        assert client.get(path, headers=headers).status_code == 200, path
    for path in ("/", "/spend/"):
        assert client_as().get(path).status_code == 200, path
    assert not checking.check().faults
