"""A span as both encodings give it, and the bounds on one request."""

from typing import Any

from msgspec import Struct

from ledger.errors import Refused

PROTOBUF, JSON = "application/x-protobuf", "application/json"

MIB = 2**20
# After decompression. JSON takes far more memory to decode, byte for byte.
MAX_PROTOBUF_BYTES = 32 * MIB
MAX_JSON_BYTES = 8 * MIB
MAX_SPAN_BYTES = 4 * MIB
MAX_SPANS = 20_000
# Fields, attributes and their members. A few bytes make one, so the size alone bounds neither time nor memory.
MAX_VALUES = 500_000

STATUS_ERROR = 2

Attributes = dict[str, Any]


class Span(Struct):
    """Ids are in hex. `error` is None unless the span failed, and `scope` names the instrumentation that made it.

    Only the attributes that are asked for are kept.
    """

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    error: str | None
    attributes: Attributes
    resource: Attributes
    scope: str


class Export:
    """What one request held: its spans, and for each that was rejected, why."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.rejected: list[Refused] = []
        self._values = 0

    def add(self, span: Span) -> None:
        if len(span.trace_id) != 32 or len(span.span_id) != 16 or len(span.parent_id) not in (0, 16):
            self.reject("A trace id has 16 bytes and a span id 8, which JSON gives in hex")
        else:
            self.spans.append(span)
            self._bound_spans()

    def reject(self, why: str) -> None:
        self.rejected.append(Refused(why))
        self._bound_spans()

    def count_values(self, count: int) -> None:
        self._values += count
        if self._values > MAX_VALUES:
            raise too_many(f"{MAX_VALUES:,} values")

    def _bound_spans(self) -> None:
        if len(self.spans) + len(self.rejected) > MAX_SPANS:
            raise too_many(f"{MAX_SPANS:,} spans")


def too_many(limit: str) -> Refused:
    return Refused(f"A request may hold {limit} at most. Export smaller batches.", status=413)
