"""Statuses, encodings and bounds."""

import gzip
import json
import subprocess
import sys
from contextlib import suppress

import pytest
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agents.models import ApiKey
from agents.otlp import intake
from agents.otlp.spans import JSON, MAX_SPAN_BYTES, MIB, PROTOBUF
from ledger.errors import Refused
from tests.otlp.spans import CHAT_USD, Exporter, around, chat, encode, span, tool
from tests.support.processes import ROOT


def read(response, kind=Status):
    if response.headers["content-type"] == JSON:
        return response.json()
    return MessageToDict(kind.FromString(response.content))


def refusal(response):
    return response.status_code, read(response)["message"]


def test_only_an_agent_key_is_taken(either):
    status, message = refusal(either.export(chat(), key="bl_wrong"))
    assert status == 401 and "Bearer" in message
    assert either.export(chat(), key=either.server.admin_key).status_code == 403


def test_a_bound_key_needs_no_tenant_and_can_name_no_other(either):
    key, nameless = either.server.key("agent", either.tenant), {"brakeline.tenant": None}
    either.send(chat(), key=key, resource=nameless)
    assert either.export(chat(), key=key, resource={"brakeline.tenant": "other"}).status_code == 403
    status, message = refusal(either.export(chat(), resource=nameless))
    assert status == 400 and "brakeline.tenant" in message
    assert either.spent() == CHAT_USD


def test_spans_of_one_export_go_to_their_own_tenants(otlp):
    other = Exporter(otlp.server, f"{otlp.tenant}-2")
    otlp.send(chat(), *around(chat(), span({"brakeline.tenant": other.tenant})))
    assert (otlp.spent(), other.spent()) == (CHAT_USD, CHAT_USD)


def test_bad_spans_are_counted_and_spare_the_rest(either):
    bad = [chat(tokens=(-1, 5)), chat(tokens=("many", 5)), chat(trace="abcd"), chat() | {"startTimeUnixNano": "5000"}]
    response = either.export(chat(), *bad)
    partial = read(response, ExportTraceServiceResponse)["partialSuccess"]
    assert (response.status_code, partial["rejectedSpans"], either.totals()) == (200, "4", (1, CHAT_USD))
    assert "trace id" in partial["errorMessage"]


def test_an_outsize_span_is_rejected_alone(otlp):
    response = otlp.export(chat(), tool(result="x" * MAX_SPAN_BYTES), tool(result="word " * 500_000))
    assert "4 MiB" in read(response, ExportTraceServiceResponse)["partialSuccess"]["errorMessage"]
    assert [len(step["result"]) < 5000 for step in otlp.rows()] == [True, True]


def test_json_as_other_exporters_write_it(embedded_server, tenant):
    otlp, call = Exporter(embedded_server, tenant, JSON), tool(args="half a pair: \ud83d")
    call |= {"traceId": call["traceId"].upper(), "parentSpanId": None, "status": None, "newField": [1]}
    call["startTimeUnixNano"] = int(call["startTimeUnixNano"])
    body = encode([call], {"brakeline.tenant": tenant}, JSON)
    assert otlp.post(body, content_type="Application/JSON; charset=utf-8").json() == {}
    (step,) = otlp.rows()
    assert (step["trace_id"], json.loads(step["args"])) == (call["traceId"].lower(), "half a pair: \ufffd")


def test_an_unreadable_request_is_told_why(either):
    assert either.post(b"" if either.content_type == PROTOBUF else b"{}").status_code == 200
    for headers, status, word in [
        ({}, 400, "body"),
        ({"content_encoding": "gzip"}, 400, "gzip"),
        ({"content_encoding": "br"}, 415, "gzip"),
        ({"content_type": "application/grpc"}, 415, "gRPC"),
    ]:
        found, message = refusal(either.post(b"\x0a\x7fnonsense", **headers))
        assert found == status and word in message
    assert either.server.http.get("/v1/traces").headers["allow"] == "POST"


def test_a_limited_key_is_told_when_to_come_back(otlp):
    key = otlp.server.key("agent")
    otlp.server.manage("PUT", "keys", key[:9], "limit", per_minute=1)
    otlp.send(chat(), chat(), key=key)
    response = otlp.export(chat(), key=key)
    assert response.status_code == 429 and 1 <= int(response.headers["retry-after"]) <= 60


def field(number, content):
    size, prefix = len(content), bytearray([number << 3 | 2])
    while size > 127:
        prefix.append(size & 127 | 128)
        size >>= 7
    return bytes([*prefix, size]) + content


BOMBS = {
    "zeros": (PROTOBUF, lambda: gzip.compress(bytes(64 * MIB), 1) * 16),
    "spans": (PROTOBUF, lambda: gzip.compress(field(1, field(2, b"\x12\0" * 15 * MIB)), 1)),
    "attributes": (PROTOBUF, lambda: gzip.compress(field(1, field(2, field(2, b"\x4a\0" * 2_000_000) * 7)), 1)),
    "json objects": (JSON, lambda: gzip.compress(b'{"resourceSpans":[' + b"{}," * 2 * MIB + b"{}]}", 1)),
}
MEASURE = """
import resource, sys, django
django.setup()
from agents.otlp.intake import decode
from ledger.errors import Refused
body, peak = sys.stdin.buffer.read(), lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
before = peak()
try:
    decode(body, sys.argv[1], "gzip")
except Refused as error:
    print(error.status, peak() - before)
"""


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_in_bounded_memory(embedded_server, name):
    content_type, make = BOMBS[name]
    body, env = make(), embedded_server.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}
    assert Exporter(embedded_server, "", content_type).post(body, content_encoding="gzip").status_code == 413
    # Through a shell that outlives it, since a process inherits the peak of the one that it was forked from.
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", MEASURE, content_type]
    status, grown_mb = map(int, subprocess.check_output(command, input=body, env=env, cwd=ROOT).split())
    assert status == 413 and grown_mb < 256


@settings(max_examples=300, deadline=None)
@given(st.sampled_from([PROTOBUF, JSON]), st.lists(st.tuples(st.integers(0, 5000), st.binary(max_size=2)), max_size=4))
def test_a_damaged_export_raises_nothing_but_a_refusal(content_type, damage):
    body = bytearray(SAMPLES[content_type])
    for at, replacement in damage:
        body[at % len(body) : at % len(body) + 1] = replacement
    with suppress(Refused):
        jobs = intake.prepare(ApiKey(), intake.decode(bytes(body), content_type))
        assert sum(len(job.reports) for job in jobs) <= 2


SAMPLES = {
    kind: encode(list(around(chat(), tool(args={"a": [1, True, 0.5]}))), {"brakeline.tenant": "acme"}, kind)
    for kind in (PROTOBUF, JSON)
}
