"""Builds exports by hand, in either encoding, and reads back what a server booked."""

import gzip
import json
import os
import sqlite3
import time
from base64 import b64encode
from contextlib import closing
from itertools import groupby

import psycopg
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agents.otlp.spans import JSON, PROTOBUF

# The price of one `chat()`, by the list price of gpt-4o.
CHAT_USD = "0.0035"


def new_id(size=16):
    return os.urandom(size).hex()


def _value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(each) for each in value]}}
    kind = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def _pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def span(attributes, trace=None, parent=None, error=None, name="span"):
    """Each ends later than the one made before it."""
    now = time.time_ns()
    return {
        "traceId": trace or (parent["traceId"] if parent else new_id()),
        "spanId": new_id(8),
        "parentSpanId": parent["spanId"] if parent else "",
        "name": name,
        "kind": 3,
        "startTimeUnixNano": str(now - 250_000_000),
        "endTimeUnixNano": str(now),
        "attributes": _pairs(attributes),
        "status": {} if error is None else {"code": 2, "message": error},
    }


def chat(session="chat", more=None, tokens=(1000, 100), **options):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.conversation.id": session,
        **dict(zip(("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"), tokens, strict=False)),
    }
    return span(attributes | (more or {}), **options)


def tool(name="search", args=None, result=None, session="chat", **options):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": args,
        "gen_ai.tool.call.result": result,
        "gen_ai.conversation.id": session,
    }
    return span(attributes, **options)


def around(inner, outer):
    """Makes `outer` the parent of `inner`, and returns both."""
    inner["traceId"], inner["parentSpanId"] = outer["traceId"], outer["spanId"]
    return inner, outer


def encode(spans, resource, content_type):
    if content_type == PROTOBUF:
        ids = ("traceId", "spanId", "parentSpanId")
        spans = [each | {name: b64encode(bytes.fromhex(each[name])).decode() for name in ids} for each in spans]
    scopes = [
        {"scope": {"name": scope}, "spans": [{key: each[key] for key in each.keys() - {"scope"}} for each in run]}
        for scope, run in groupby(spans, lambda each: each.get("scope", "tracer"))
    ]
    document = {"resourceSpans": [{"resource": {"attributes": _pairs(resource)}, "scopeSpans": scopes}]}
    if content_type == JSON:
        return json.dumps(document).encode()
    return ParseDict(document, ExportTraceServiceRequest()).SerializeToString()


class Exporter:
    def __init__(self, server, tenant, content_type=PROTOBUF):
        self.server, self.tenant, self.content_type = server, tenant, content_type

    def post(self, body, key=None, url="", **headers):
        headers = {
            "Content-Type": self.content_type,
            **{name.replace("_", "-"): text for name, text in headers.items()},
        }
        headers["Authorization"] = f"Bearer {key or self.server.agent_key}"
        return self.server.http.post(f"{url}/v1/traces", content=body, headers=headers)

    def export(self, *spans, resource=None, **options):
        body = encode(list(spans), {"brakeline.tenant": self.tenant} | (resource or {}), self.content_type)
        return self.post(gzip.compress(body), content_encoding="gzip", **options)

    def send(self, *spans, **options):
        """An export that must be taken whole."""
        response = self.export(*spans, **options)
        assert (response.status_code, response.headers["content-type"]) == (200, self.content_type), response.content
        assert response.content in (b"", b"{}")

    def session(self, key="chat"):
        return self.server.session(self.tenant, key)

    def totals(self, key="chat"):
        session = self.session(key)
        return session["steps"], session["spent_usd"]

    def spent(self):
        return self.server.manage("GET", "tenants", self.tenant)["spent_today_usd"]

    def rows(self, table="agents_step"):
        sql = (
            f"SELECT {table}.*, s.key AS session FROM {table} JOIN agents_session s ON s.id = session_id "
            f"JOIN ledger_tenant t ON t.id = s.tenant_id WHERE t.name = '{self.tenant}' ORDER BY {table}.id"
        )
        url = self.server.database_url
        with closing(
            psycopg.connect(url) if url else sqlite3.connect(self.server.data_dir / "brakeline.sqlite3")
        ) as db:
            found = db.execute(sql)
            return [dict(zip([each[0] for each in found.description], row, strict=True)) for row in found.fetchall()]
