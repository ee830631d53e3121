"""Reads OTLP's JSON, which differs from protobuf's own in giving ids in hex. Unknown fields are ignored."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agents.api.decoding import decode, invalid, tidy
from agents.otlp.conventions import WANTED
from agents.otlp.spans import STATUS_ERROR, Attributes, Export, Span

_Hex = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]*\Z")]
_Nanos = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Message(Struct, rename="camel"):
    """Null stands for a field's default."""


class _Array(_Message):
    values: "list[_Value] | None" = None


class _Map(_Message):
    values: "list[_Pair] | None" = None


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Map | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Message):
    trace_id: _Hex
    span_id: _Hex
    parent_span_id: _Hex | None = None
    name: str | None = None
    start_time_unix_nano: _Nanos | None = None
    end_time_unix_nano: _Nanos | None = None
    attributes: list[_Pair] | None = None
    status: _Status | None = None


class _Resource(_Message):
    attributes: list[_Pair] | None = None


class _Instrumentation(_Message):
    name: str | None = None


class _Scope(_Message):
    scope: _Instrumentation | None = None
    spans: list[msgspec.Raw] | None = None


class _Group(_Message):
    resource: _Resource | None = None
    scope_spans: list[_Scope] | None = None


class _Request(_Message):
    resource_spans: list[_Group] | None = None


# Not strict, because 64-bit integers come as numbers or as text.
_request = msgspec.json.Decoder(_Request, strict=False)
_span = msgspec.json.Decoder(_Span, strict=False)


def read(body: bytes) -> Export:
    export = Export()
    # Every member of a list but its last is followed by a comma.
    export.count_values(body.count(b","))
    for group in decode(_request, tidy(body)).resource_spans or ():
        resource = _attributes(group.resource.attributes) if group.resource else {}
        for scope in group.scope_spans or ():
            for raw in scope.spans or ():
                _read_span(export, raw, resource, (scope.scope.name or "") if scope.scope else "")
    return export


def _read_span(export: Export, raw: msgspec.Raw, resource: Attributes, scope: str) -> None:
    try:
        span = _span.decode(raw)
    except msgspec.ValidationError as error:
        return export.reject(f"A span cannot be read: {invalid(error).detail}")
    status = span.status
    export.add(
        Span(
            span.trace_id.lower(),
            span.span_id.lower(),
            (span.parent_span_id or "").lower(),
            span.name or "",
            span.start_time_unix_nano or 0,
            span.end_time_unix_nano or 0,
            status.message or "" if status and status.code in (STATUS_ERROR, "STATUS_CODE_ERROR") else None,
            _attributes(span.attributes),
            resource,
            scope,
        )
    )


def _attributes(pairs: list[_Pair] | None) -> Attributes:
    return {pair.key: _value(pair.value) for pair in pairs or () if pair.key in WANTED}


def _value(value: _Value | None) -> Any:
    if value is None:
        return None
    if value.array_value:
        return [_value(each) for each in value.array_value.values or ()]
    if value.kvlist_value:
        return {pair.key: _value(pair.value) for pair in value.kvlist_value.values or ()}
    for scalar in (value.string_value, value.int_value, value.double_value, value.bool_value):
        if scalar is not None:
            return scalar
    return value.bytes_value
