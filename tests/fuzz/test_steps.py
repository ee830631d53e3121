from collections import Counter
from decimal import Decimal
from random import Random

from msgspec.json import encode

from tests.fuzz.effort import EFFORT, SEED
from tests.fuzz.mutations import with_odd_bytes, with_odd_values

USAGE = {"input_tokens": 900, "cache_read_tokens": 9, "cache_write_tokens": 9, "cache_write_1h_tokens": 9}
CALLS = (
    {"kind": "llm", "name": "gpt-4o", "provider": "openai"},
    {"kind": "tool", "name": "search", "args": {"query": ["refund", 1]}},
    {"kind": "http", "name": "api.example.com", "method": "GET", "path": "/v1?page=1", "trace_id": "ab"},
)
CHECKS = (
    {"estimate": USAGE | {"max_output_tokens": 500, "can_clamp": True, "service_tier": "flex"}},
    {"estimate": {"cost_usd": "0.01"}, "digest": "9f", "role": "poller"},
)
ENDINGS = (
    {"usage": USAGE | {"output_tokens": 50, "reasoning_tokens": 9}, "estimated": True, "duration_ms": 12},
    {"cost_usd": "0.01", "result": {"rows": [1]}, "useful": True, "occurred_at": "2026-01-01T00:00:00Z"},
    {"status": 429, "error": True, "retry_after_ms": 1, "ran": True, "unreachable": False},
)


def good_requests(random):
    """In threes: a check, its record with the next check, and a visit."""
    for number in range(100 * EFFORT):
        call = random.choice(CALLS)
        where = {"tenant": f"t{number // 10}", "session": f"s{number // 2}", "parent": "parent", "agent": "bot"}
        check = call | random.choice(CHECKS)
        yield "steps", where | {"turn": 1, "labels": {"release": "1"}, "check": check | {"id": f"a{number}"}}
        record = random.choice((call, {})) | random.choice(ENDINGS) | {"id": f"a{number}"}
        request = where | {"record": [record], "check": check | {"id": f"b{number}"}, "finish": False}
        yield "steps", random.choice((request, [request]))
        yield "visits", {"service": "stats", "caller": "c", "method": "GET", "path": "/", "refused": 0}


def test_damaged_requests_are_booked_or_refused_and_never_break_the_gate(fuzzed):
    random, statuses = Random(SEED), Counter()
    headers = {"Authorization": f"Bearer {fuzzed.agent_key}"}
    fuzzed.manage("PUT", "installation", pool_cap_usd="10000000")
    for path, request in good_requests(random):
        body = with_odd_values(request, random) if random.random() < 0.8 else with_odd_bytes(encode(request), random)
        for each in (body, encode(request)):
            response = fuzzed.http.post(f"/api/v1/{path}", content=each, headers=headers)
            answers = response.json()
            for answer in answers if isinstance(answers, list) else [answers]:
                assert answer.get("status", response.status_code) in (200, 400, 409, 413), (each[:2000], answer)
        statuses[response.status_code] += 1
    assert statuses[200] > statuses.total() / 2
    spend = fuzzed.manage("GET", "spend")
    assert min(Decimal(each["cost_usd"]) for each in spend["by"]["tenant"].values()) >= 0
    reader = fuzzed.sign_in(fuzzed.user())
    for page in ("/", "/spend/", "/hosts/", "/policies/", *(f"/sessions/{number}/" for number in range(1, 20))):
        assert reader.get(page).status_code == 200, page
