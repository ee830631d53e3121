"""Turns what a caller gives into wire messages that are valid, redacted and bounded."""

import logging
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from math import ceil, isfinite
from operator import attrgetter
from typing import Any, TypedDict, TypeVar, get_args

import msgspec

from brakeline._usage import from_provider
from brakeline.scrub import clean, clean_text, digest, storable
from brakeline.wire import MAX_ID_LENGTH, MAX_LABELS, MAX_PATH_LENGTH, Check, Estimate, Kind, Record, Role, Usage

M = TypeVar("M", Estimate, Record)
log = logging.getLogger("brakeline")

_KINDS, _ROLES = get_args(Kind), get_args(Role)
# The libraries' names for a connection that could not be made. A slow answer may be the request's own fault.
_UNREACHABLE = ("ConnectError", "ConnectTimeout", "ConnectionError")
_STATUS_READERS = tuple(map(attrgetter, ("status_code", "response.status_code", "status")))
_TOTALS = (
    ("cache_write_tokens", ("cache_write_1h_tokens",)),
    ("input_tokens", ("cache_read_tokens", "cache_write_tokens")),
    ("output_tokens", ("reasoning_tokens",)),
)


class CallOptions(TypedDict, total=False):
    """What may be said of a call before it runs."""

    args: Any
    provider: str | None
    estimate: Estimate | Mapping[str, Any] | None
    role: Role | None
    method: str | None
    path: str | None
    digest: str | None
    trace_id: str | None
    source: str | None


class Outcome(TypedDict, total=False):
    """What may be said of a call after it ran, beside its result."""

    usage: object  # A `Usage`, a dict of its fields, or a provider's own, such as `response.usage`.
    cost_usd: Decimal | str | float | None
    estimated: bool
    error: bool
    unreachable: bool
    status: int | None
    retry_after_ms: float | None
    duration_ms: float | None
    service_tier: str | None
    occurred_at: datetime | None
    useful: bool | None
    ran: bool
    digest: str | None


def identifier(value: object, what: str) -> str:
    text = "" if value is None else storable(str(value))
    if not 1 <= len(text) <= MAX_ID_LENGTH:
        raise ValueError(f"The {what} must have 1 to {MAX_ID_LENGTH} characters, not {len(text)}.")
    return text


def clean_labels(labels: Mapping[str, object]) -> dict[str, str] | None:
    if len(labels) > MAX_LABELS:
        raise ValueError(f"A session takes at most {MAX_LABELS} labels, not {len(labels)}.")
    pairs = [clean({identifier(name, "label's name"): _fit(str(value))})[0] for name, value in labels.items()]
    return {_fit(name): value for pair in pairs for name, value in pair.items()} or None


def make_check(kind: Kind, name: str, options: CallOptions, send_prompts: bool) -> Check:
    _refuse_unknown(options, CallOptions.__optional_keys__)
    if kind not in _KINDS:
        raise ValueError(f"A step's kind is 'llm', 'tool' or 'http', not {kind!r}.")
    if not name:
        raise ValueError("A step needs a name: the model, the tool or the host.")
    role = options.get("role")
    check_role(role)
    args, whole = _content(options.get("args"), private=kind == "llm" and not send_prompts)
    estimate = options.get("estimate")
    return Check(
        id=os.urandom(12).hex(),
        kind=kind,
        name=_fit_name(str(name)),
        provider=_fit_name(str(provider)) if (provider := options.get("provider")) else None,
        args=args,
        digest=_fit_optional(options.get("digest")) or whole,
        estimate=None if estimate is None else _validated(estimate, Estimate),
        role=role,
        method=_fit_optional(options.get("method")),
        path=_fit_optional(options.get("path"), MAX_PATH_LENGTH),
        trace_id=_fit_optional(options.get("trace_id")) or _trace_id(),
    )


def check_role(role: Role | None) -> None:
    if role is not None and role not in _ROLES:
        raise ValueError(f"A role is 'poller', 'write' or 'exempt', not {role!r}.")


def make_record(check: Check, result: Any, outcome: Outcome, send_prompts: bool) -> Record:
    _refuse_unknown(outcome, Outcome.__optional_keys__)
    record = _validated({"id": check.id, **outcome}, Record) if outcome else Record(id=check.id)
    if record.usage:
        _include_parts(record.usage)
    record.kind, record.name, record.provider, record.trace_id = check.kind, check.name, check.provider, check.trace_id
    record.result, whole = _content(result, private=check.kind == "llm" and not send_prompts and not record.error)
    record.digest = record.digest or whole
    return record


def failure(error: BaseException) -> Outcome:
    """Reads the HTTP status where the common client libraries keep it: a refused call costs nothing."""
    for read in _STATUS_READERS:
        with suppress(Exception):
            if isinstance(status := read(error), int) and 400 <= status <= 599:
                return {"error": True, "status": int(status)}
    return {"error": True, "unreachable": any(kind.__name__ in _UNREACHABLE for kind in type(error).__mro__)}


def _include_parts(usage: Usage) -> None:
    """Some providers leave the parts out of a total. The console would refuse that, and the spend would be lost."""
    for total, parts in _TOTALS:
        if (amount := sum([getattr(usage, part) for part in parts])) > getattr(usage, total):
            log.warning("%s must include %s but is smaller, so they were added to it.", total, " and ".join(parts))
            setattr(usage, total, getattr(usage, total) + amount)


def _content(value: Any, *, private: bool) -> tuple[Any, str | None]:
    if not private:
        return clean(value)
    return None, None if type(value) is dict and not value else digest(value)


def _validated(fields: M | Mapping[str, Any], kind: type[M]) -> M:
    """Structs are not checked when built, and a message that the console refused would leave spend uncounted."""
    given = _as_meant(fields, kind)
    if "usage" in given:
        given["usage"] = _as_meant(_in_our_terms(given["usage"]), Usage) or None
    try:
        message = msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"Invalid {kind.__name__.lower()}: {error}") from None
    if message.cost_usd is not None and not (message.cost_usd.is_finite() and message.cost_usd >= 0):
        raise ValueError(f"cost_usd must be zero or more, not {message.cost_usd}.")
    return message


def _in_our_terms(usage: object) -> object:
    try:
        return usage if isinstance(usage, Usage) else from_provider(usage) or usage
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"Invalid usage: it has a provider's field names, but not its counts: {error}") from None


def _as_meant(fields: object, kind: type[msgspec.Struct]) -> dict[str, Any]:
    """Reads figures as code computes them: None for a count that is absent, `len(text) / 4`, or `0.1 + 0.2`."""
    if isinstance(fields, kind):
        fields = msgspec.structs.asdict(fields)
    if not isinstance(fields, Mapping):
        known = ", ".join(kind.__struct_fields__)
        raise TypeError(f"The {kind.__name__.lower()} is a dict with any of {known}; not a {type(fields).__name__}.")
    given = {name: value for name, value in fields.items() if value is not None}
    for name, value in given.items():
        if isinstance(value, float) and isfinite(value):
            if name == "cost_usd":
                given[name] = f"{value:.14g}"
            elif name.endswith("_tokens"):
                given[name] = ceil(value)
    return given


def _refuse_unknown(given: Mapping[str, object], known: frozenset[str]) -> None:
    if not known.issuperset(given):
        raise TypeError(f"Unknown argument {min(given.keys() - known)!r}. Known: {', '.join(sorted(known))}.")


def _fit(text: str, limit: int = MAX_ID_LENGTH) -> str:
    short = clean_text(str(text)[: 2 * limit + 500])
    return short if len(short) <= limit else f"{short[: limit - 40]}…{(digest(text) or '')[:12]}"


# The same few models, tools and providers come at every step.
_fit_name = lru_cache(maxsize=256)(_fit)


def _fit_optional(text: str | None, limit: int = MAX_ID_LENGTH) -> str | None:
    return _fit(text, limit) if text else None


def _trace_id() -> str | None:
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    trace_id = current_span().get_span_context().trace_id if current_span else 0
    return f"{trace_id:032x}" if trace_id else None
