"""Checks and scrubs a request before it queues for the gate. No database is needed."""

from decimal import Decimal
from http import HTTPStatus
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from agents.hosts.visits import OverLimit
from agents.models import ApiKey
from agents.rules import loops
from agents.rules.traffic.limits import host_name
from brakeline import wire
from brakeline.scrub import clean, clean_text
from ledger.errors import Refused
from ledger.money import NANOS_PER_USD, to_nanos

MAX_CALL_USD = 100_000
MAX_CALL_NANOS = MAX_CALL_USD * NANOS_PER_USD
_EARLIEST_YEAR = 2020

_encode = msgspec.json.Encoder().encode


class Content(Struct):
    """Scrubbed arguments or a scrubbed result."""

    value: Any = None
    text: str = ""
    digest: str | None = None


class Report(Struct):
    record: wire.Record
    args: Content
    result: Content
    outcome: loops.Outcome
    cost_nanos: int | None


class Item(Struct):
    """One request, ready to be decided. `answer` is filled in once its transaction has committed."""

    key: ApiKey
    tenant: str
    request: wire.StepRequest
    labels: dict[str, str] | None
    reports: list[Report]
    args: Content
    estimate_nanos: int | None
    answer: wire.Reply | wire.Problem | None = None
    # Made from spans: whoever sent them reads no verdict.
    observed: bool = False


class VisitItem(Struct):
    """A service's question about one of its callers, which queues and commits with the steps."""

    key: ApiKey
    tenant: str
    visit: wire.Visit
    answer: wire.Pass | wire.Problem | None = None

    reports: ClassVar[tuple[Report, ...]] = ()


class Sighting(Struct):
    """A span of a trace: a call if it has a `report`. `asked` is the tool, or the model as the caller named it."""

    trace_id: str
    span_id: str
    parent_id: str
    session: str
    agent: str
    version: str
    report: Report | None = None
    asked: str = ""
    response_id: str = ""
    # The instrumentation and the process that made the span, and its times.
    scope: str = ""
    instance: str = ""
    start_ns: int = 0
    end_ns: int = 0


class SpanItem(Struct):
    """Spans of one tenant. Its answer is the step requests that they turned out to be, each with its own."""

    key: ApiKey
    tenant: str
    sightings: list[Sighting]
    reports: list[Report]
    answer: list[Item] | wire.Problem | None = None


Job = Item | VisitItem | SpanItem

UNKNOWN = Content()


def problem(error: Refused) -> wire.Problem:
    if isinstance(error, OverLimit):
        return error.problem
    return wire.Problem(
        title=HTTPStatus(error.status).phrase,
        status=error.status,
        detail=error.detail,
        field=error.field,
    )


def tenant_for(key: ApiKey, named: str | None) -> str:
    if key.tenant_id is None:
        if named is None:
            raise Refused("This key is not bound to a tenant, so the request must name one", "tenant")
        return named
    assert key.tenant
    if named not in (None, key.tenant.name):
        raise Refused("This key is bound to another tenant", "tenant", 403)
    return key.tenant.name


def prepare(key: ApiKey, request: wire.StepRequest) -> Item:
    tenant = tenant_for(key, request.tenant)
    labels = request.labels and {clean_text(name): clean_text(value) for name, value in request.labels.items()}
    reports = [prepare_record(record, index) for index, record in enumerate(request.record)] if request.record else []
    args, estimate_nanos = UNKNOWN, None
    if check := request.check:
        check.name = _name(check.kind, check.name)
        check.path = check.path and clean_text(check.path)
        args = _content(check.path if check.args is None else check.args, check.digest)
        if check.estimate and check.estimate.cost_usd is not None:
            estimate_nanos = _nanos(check.estimate.cost_usd, "check.estimate.cost_usd")
    return Item(key, tenant, request, labels, reports, args, estimate_nanos)


def prepare_visit(key: ApiKey, visit: wire.Visit) -> VisitItem:
    visit.caller = clean_text(visit.caller)
    return VisitItem(key, tenant_for(key, visit.tenant or (None if key.tenant_id else visit.service)), visit)


def prepare_record(record: wire.Record, index: int = 0) -> Report:
    if record.name:
        record.name = _name(record.kind, record.name)
    record.path = record.path and clean_text(record.path)
    if usage := record.usage:
        _check_usage(usage, index)
        usage.service_tier = record.service_tier or usage.service_tier
        if not usage.input_tokens and not usage.output_tokens:
            record.usage = None
    if record.occurred_at and record.occurred_at.year < _EARLIEST_YEAR:
        raise Refused(f"Expected a time in {_EARLIEST_YEAR} or later", f"record[{index}].occurred_at")
    result = _content(record.result, record.digest)
    outcome = loops.describe_outcome(result.value, result.digest, record.error, record.status, record.useful)
    cost_nanos = None if record.cost_usd is None else _nanos(record.cost_usd, f"record[{index}].cost_usd")
    return Report(record, _content(record.args, record.args_digest), result, outcome, cost_nanos)


def _check_usage(usage: wire.Usage, index: int) -> None:
    if usage.cache_read_tokens + usage.cache_write_tokens > usage.input_tokens:
        total, parts = "input_tokens", "cache_read_tokens and cache_write_tokens"
    elif usage.cache_write_1h_tokens > usage.cache_write_tokens:
        total, parts = "cache_write_tokens", "cache_write_1h_tokens"
    elif usage.reasoning_tokens > usage.output_tokens:
        total, parts = "output_tokens", "reasoning_tokens"
    else:
        return
    raise Refused(f"{total} must include {parts}, but is smaller", f"record[{index}].usage.{total}")


def _name(kind: str | None, name: str) -> str:
    return host_name(clean_text(name)) if kind == "http" else clean_text(name)


def _content(value: Any, digest: str | None) -> Content:
    if value is None:
        return Content(digest=digest) if digest else UNKNOWN
    value, cut_digest = clean(value)
    return Content(value, _encode(value).decode(), digest or cut_digest)


def _nanos(usd: Decimal, field: str) -> int:
    if not usd.is_finite() or not 0 <= usd <= MAX_CALL_USD:
        raise Refused(f"Expected an amount from 0 to {MAX_CALL_USD:,} dollars", field)
    return to_nanos(usd)
