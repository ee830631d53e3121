import gzip
from base64 import b64encode
from collections import Counter
from random import Random

from google.protobuf.json_format import ParseDict
from msgspec.json import encode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agents.otlp.conventions import WANTED
from ledger import clock
from tests.fuzz.effort import EFFORT, SEED
from tests.fuzz.mutations import TEXTS, with_odd_bytes, with_odd_values

CALLS = (
    {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": "900"},
    {"openinference.span.kind": "LLM", "llm.invocation_parameters": '{"model": "o3"}', "llm.token_count.prompt": "9"},
    {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": '{"q": 1}', "error.type": "429"},
)
ODD_VALUES = (
    *({"stringValue": text} for text in TEXTS if text.isprintable() or "\0" in text),
    *({"stringValue": text} for text in ("[" * 5000, '{"model": 1}', '["\\u0000\\ud800", 1e999]')),
    *({"intValue": str(number)} for number in (0, -1, 10**9, 2**63 - 1, -(2**63))),
    *({"doubleValue": number} for number in (0.5, -1.0, 1e308, "NaN", "Infinity")),
    *({"boolValue": True}, {"bytesValue": "AP8="}, {}, {"arrayValue": {"values": [{}, {"doubleValue": "NaN"}]}}),
    {"kvlistValue": {"values": [{"key": "\0", "value": {"bytesValue": "AP8="}}]}},
)


def export(number, random, as_id):
    """A call under a parent, with a few attributes that hold what they should not."""
    attributes = {key: {"stringValue": value} for key, value in random.choice(CALLS).items()}
    attributes |= {key: random.choice(ODD_VALUES) for key in random.sample(sorted(WANTED), random.randrange(4))}
    times = (0, 1, 2**63 - 1, *[clock.now_ms() * 10**6] * 9)
    span = {
        "traceId": as_id(number // 5 + 1, 16),
        "spanId": as_id(number + 1, 8),
        "parentSpanId": as_id(number + random.randrange(3), 8),
        "name": "call",
        "startTimeUnixNano": random.choice(times),
        "endTimeUnixNano": random.choice(times),
        "attributes": [{"key": key, "value": value} for key, value in attributes.items()],
        "status": {"code": random.choice((0, 2)), "message": "failed\0"},
    }
    resource = {"attributes": [{"key": "brakeline.tenant", "value": {"stringValue": "acme"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}


def bodies(random):
    for number in range(0, 200 * EFFORT, 2):
        as_json = export(number, random, lambda id_, size: id_.to_bytes(size).hex())
        for body in (with_odd_values(as_json, random), encode(as_json)):
            yield "application/json", "identity", body
        as_dict = export(number + 1, random, lambda id_, size: b64encode(id_.to_bytes(size)).decode())
        binary = ParseDict(as_dict, ExportTraceServiceRequest()).SerializeToString()
        for body in (with_odd_bytes(binary, random), binary):
            yield "application/x-protobuf", "identity", body
        yield "application/x-protobuf", "gzip", with_odd_bytes(gzip.compress(binary, mtime=0), random)


def test_damaged_exports_are_booked_or_refused(fuzzed):
    statuses = Counter()
    for content_type, encoding, body in bodies(Random(SEED)):
        headers = {"Content-Type": content_type, "Content-Encoding": encoding}
        headers["Authorization"] = f"Bearer {fuzzed.agent_key}"
        response = fuzzed.http.post("/v1/traces", content=body, headers=headers)
        assert response.status_code in (200, 400), (body[:2000], response.text)
        statuses[response.status_code] += 1
    assert min(statuses[200], statuses[400]) > statuses.total() / 5
    total = fuzzed.manage("GET", "spend")["total"]
    assert total["calls"] > 0
    assert not total["cost_usd"].startswith("-")
