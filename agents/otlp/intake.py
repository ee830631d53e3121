"""From a request's bytes to jobs for the gate. No database is needed."""

import gzip
import zlib
from collections import defaultdict
from io import BytesIO
from typing import NamedTuple

from agents.gate.intake import Sighting, SpanItem, prepare_record, tenant_for
from agents.models import ApiKey
from agents.otlp import conventions as names
from agents.otlp import from_json, from_protobuf
from agents.otlp.records import as_id, asked_for, kind_of, record_of, text_of
from agents.otlp.spans import (
    JSON,
    MAX_JSON_BYTES,
    MAX_PROTOBUF_BYTES,
    MIB,
    PROTOBUF,
    Attributes,
    Export,
    Span,
    too_many,
)
from brakeline.scrub import clean_text
from ledger.errors import Refused

# So that a large export keeps other agents' checks waiting no longer than any full batch does.
_SPANS_PER_JOB = 512


class _Whose(NamedTuple):
    tenant: str = ""
    session: str = ""
    agent: str = ""

    def or_else(self, other: "_Whose") -> "_Whose":
        return _Whose(self.tenant or other.tenant, self.session or other.session, self.agent or other.agent)


_NOBODY = _Whose()


def decode(body: bytes, content_type: str, encoding: str = "") -> Export:
    """Raises `Refused`, and nothing else, for a request that cannot be read."""
    if content_type not in (PROTOBUF, JSON):
        raise Refused(f"Expected the Content-Type {PROTOBUF} or {JSON}. OTLP over gRPC is not served.", status=415)
    read, limit = (from_json.read, MAX_JSON_BYTES) if content_type == JSON else (from_protobuf.read, MAX_PROTOBUF_BYTES)
    if encoding == "gzip":
        try:
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise Refused(f"The body is not valid gzip: {error}") from None
    elif encoding not in ("", "identity"):
        raise Refused("Expected the Content-Encoding gzip, or none", status=415)
    if len(body) > limit:
        raise too_many(f"{limit // MIB} MiB of {content_type}, uncompressed,")
    return read(body)


def prepare(key: ApiKey, export: Export) -> list[SpanItem]:
    """Calls go in the order in which they ended, an inner one before its wrapper. Bad ones join `export.rejected`."""
    owners = _Owners(export.spans)
    by_tenant: dict[str, list[Sighting]] = defaultdict(list)
    for span in sorted(export.spans, key=lambda each: each.end_ns):
        kind = kind_of(span)
        if not kind and span.parent_id and not text_of(span.attributes, names.SESSION):
            continue
        whose = owners.of(span)
        try:
            by_tenant[_tenant(key, whose.tenant)].append(_sighting(span, kind, whose))
        except Refused as error:
            if kind:
                export.rejected.append(Refused(f"Span {span.span_id}: {error.detail}", status=error.status))
    return [
        SpanItem(key, tenant, part, [each.report for each in part if each.report])
        for tenant, sightings in by_tenant.items()
        for start in range(0, len(sightings), _SPANS_PER_JOB)
        if (part := sightings[start : start + _SPANS_PER_JOB])
    ]


def _tenant(key: ApiKey, named: str) -> str:
    if not named and key.tenant_id is None:
        raise Refused("This key is not bound to a tenant, so the attribute brakeline.tenant must name one")
    return tenant_for(key, named or None)


def _sighting(span: Span, kind: str | None, whose: _Whose) -> Sighting:
    version = clean_text(text_of(span.resource, names.VERSION))
    sighting = Sighting(span.trace_id, span.span_id, span.parent_id, whose.session, whose.agent, version)
    if kind:
        asked = asked_for(span, kind)
        sighting.report, sighting.asked = prepare_record(record_of(span, kind, asked)), clean_text(asked)
        sighting.response_id = text_of(span.attributes, names.RESPONSE_ID)
        sighting.scope, sighting.instance = as_id(span.scope[:1000]), text_of(span.resource, names.INSTANCE)
        sighting.start_ns, sighting.end_ns = span.start_ns, span.end_ns
    return sighting


class _Owners:
    """What a span does not say of itself comes from its nearest ancestor in the request, or else its resource."""

    def __init__(self, spans: list[Span]) -> None:
        self._spans = {(span.trace_id, span.span_id): span for span in spans}
        self._stated: dict[tuple[str, str], _Whose] = {}
        self._resources: dict[int, _Whose] = {}

    def of(self, span: Span) -> _Whose:
        resource = span.resource
        if id(resource) not in self._resources:
            # Every tracer has a service name, which is this unless someone has set it.
            service = text_of(resource, names.SERVICE)
            named = _Whose(agent="" if service.startswith("unknown_service") else service)
            self._resources[id(resource)] = _stated(resource).or_else(named)
        return _stated(span.attributes).or_else(self._above(span)).or_else(self._resources[id(resource)])

    def _above(self, span: Span) -> _Whose:
        unread, place = [], (span.trace_id, span.parent_id)
        while place in self._spans and place not in self._stated:
            # Set at once, so that a cycle of parents ends.
            self._stated[place] = _NOBODY
            unread.append(place)
            place = span.trace_id, self._spans[place].parent_id
        whose = self._stated.get(place, _NOBODY)
        for place in reversed(unread):
            whose = self._stated[place] = _stated(self._spans[place].attributes).or_else(whose)
        return whose


def _stated(given: Attributes) -> _Whose:
    return _Whose(text_of(given, names.TENANT), text_of(given, names.SESSION), text_of(given, names.AGENT))
