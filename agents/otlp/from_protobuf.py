"""Reads OTLP's binary encoding a span at a time: parsed whole, a body can take fifty times its size in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from agents.otlp.conventions import WANTED
from agents.otlp.spans import MAX_SPAN_BYTES, MIB, STATUS_ERROR, Attributes, Export, Span
from ledger.errors import Refused

# Field numbers, from trace.proto.
_RESOURCE_SPANS, _RESOURCE, _SCOPE_SPANS, _SCOPE, _SPANS = 1, 1, 2, 1, 2
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def read(body: bytes) -> Export:
    export = Export()
    try:
        for group in _fields(export, memoryview(body), _RESOURCE_SPANS):
            resource: Attributes = {}
            for part in _fields(export, group, _RESOURCE):
                resource |= _attributes(export, Resource.FromString(_bounded(part)).attributes)
            for scope in _fields(export, group, _SCOPE_SPANS):
                name = ""
                for part in _fields(export, scope, _SCOPE):
                    name = InstrumentationScope.FromString(_bounded(part)).name
                for part in _fields(export, scope, _SPANS):
                    _read_span(export, part, resource, name)
    except DecodeError as error:
        raise Refused(f"The body is not an OTLP export in protobuf: {error}") from None
    return export


def _read_span(export: Export, part: memoryview, resource: Attributes, scope: str) -> None:
    try:
        span = trace_pb2.Span.FromString(_bounded(part))
    except DecodeError as error:
        return export.reject(f"A span cannot be read: {error}")
    status = span.status
    export.add(
        Span(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            status.message if status.code == STATUS_ERROR else None,
            _attributes(export, span.attributes),
            resource,
            scope,
        )
    )


def _bounded(part: memoryview) -> bytes:
    if len(part) > MAX_SPAN_BYTES:
        raise DecodeError(f"a span or resource may take {MAX_SPAN_BYTES // MIB} MiB at most")
    return bytes(part)


def _attributes(export: Export, pairs: Sequence[KeyValue]) -> Attributes:
    export.count_values(len(pairs))
    return {key: _value(export, pair.value) for pair in pairs if (key := pair.key) in WANTED}


def _value(export: Export, value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        export.count_values(len(value.array_value.values))
        return [_value(export, each) for each in value.array_value.values]
    if kind == "kvlist_value":
        export.count_values(len(value.kvlist_value.values))
        return {pair.key: _value(export, pair.value) for pair in value.kvlist_value.values}
    return getattr(value, kind) if kind else None


def _fields(export: Export, message: memoryview, number: int) -> Iterator[memoryview]:
    """The messages that stand in one field of this one."""
    at = 0
    while at < len(message):
        export.count_values(1)
        tag, at = _varint(message, at)
        wire_type = tag & 7
        if wire_type == _VARINT:
            size, at = 0, _varint(message, at)[1]
        elif wire_type == _DELIMITED:
            size, at = _varint(message, at)
        elif wire_type in _FIXED_BYTES:
            size = _FIXED_BYTES[wire_type]
        else:
            raise DecodeError("a field has an unknown type")
        at += size
        if at > len(message):
            raise DecodeError("it is cut short")
        if tag == number << 3 | _DELIMITED:
            yield message[at - size : at]


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise DecodeError("a number does not end")
