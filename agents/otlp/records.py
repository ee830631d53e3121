"""Turns the span of a model or tool call into the record that the step endpoint would have been sent."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from agents.api.decoding import invalid
from agents.otlp import conventions as names
from agents.otlp.spans import Attributes, Span
from brakeline.scrub import clean_text, digest, storable
from brakeline.wire import MAX_ID_LENGTH, Record, Usage

# Longer text is kept as text: little of it is stored anyway.
_MAX_PARSED_CHARS = 100_000
# As the providers' clients word it, for instrumentations that give the status no attribute.
_STATUS = re.compile(r"(?:^|error(?: code)?:? |status(?:[_ ]code)?[:= ]+)([45]\d\d)\b", re.IGNORECASE)
_MAX_ERROR_CHARS = 1000


class _Parameters(msgspec.Struct):
    model: str = ""


def first(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := attributes.get(key)) is not None and value != names.HIDDEN:
            return value
    return None


def text_of(attributes: Attributes, keys: tuple[str, ...]) -> str:
    """An attribute as an id, or empty."""
    for key in keys:
        if (value := attributes.get(key)) not in (None, ""):
            return as_id(str(value))
    return ""


def as_id(text: str) -> str:
    """Text that is too long keeps its beginning, and a digest of the whole."""
    if len(text) > MAX_ID_LENGTH:
        return f"{clean_text(text[:1000])[:150]}…{digest(text)}"
    return storable(text)


def kind_of(span: Span) -> str | None:
    """None for any other span, such as an agent's, which may repeat the usage of its calls."""
    attributes = span.attributes
    if not attributes:
        return None
    if operation := text_of(attributes, names.OPERATION):
        return names.KINDS.get(operation.lower())
    # Instrumentations older than the operation's name.
    return "llm" if first(attributes, names.REQUEST_MODEL) and first(attributes, names.PROVIDER) else None


def asked_for(span: Span, kind: str) -> str:
    """The tool, or the model as the caller named it."""
    attributes = span.attributes
    if kind == "tool":
        return text_of(attributes, names.TOOL) or as_id(span.name.removeprefix("execute_tool ")) or "unknown"
    model = text_of(attributes, names.REQUEST_MODEL)
    if not model and isinstance(parameters := first(attributes, names.PARAMETERS), str):
        with suppress(msgspec.DecodeError, RecursionError):
            model = as_id(msgspec.json.decode(parameters, type=_Parameters).model)
    return model or text_of(attributes, names.MODEL) or "unknown"


def record_of(span: Span, kind: str, asked: str) -> Record:
    """Raises `Refused` for a figure that no call can have."""
    attributes = span.attributes
    record = Record(id=f"{span.trace_id[-8:]}-{span.span_id}", name=asked, trace_id=span.trace_id)
    if span.start_ns:
        record.occurred_at = datetime.fromtimestamp(span.start_ns / 1e9, UTC)
        record.duration_ms = max(0, span.end_ns - span.start_ns) / 1e6
    if kind == "llm":
        _add_model_call(record, attributes)
    else:
        record.kind = "tool"
        record.args = _parsed(first(attributes, names.ARGUMENTS))
        record.result = _parsed(first(attributes, names.RESULT))
    error_type = text_of(attributes, names.ERROR_TYPE)
    if span.error is not None or error_type:
        record.error, record.digest = True, None
        record.result = span.error or record.result or error_type or None
        said = f"status {first(attributes, names.HTTP_STATUS)} status {error_type}"
        if found := _STATUS.search(said) or _STATUS.search((span.error or "")[:_MAX_ERROR_CHARS]):
            record.status = int(found[1])
    return record


def _add_model_call(record: Record, attributes: Attributes) -> None:
    """Prompts and replies are kept only as digests, as the SDK sends them."""
    record.kind, record.name = "llm", text_of(attributes, names.MODEL) or record.name
    record.provider = clean_text(text_of(attributes, names.PROVIDER)) or None
    record.service_tier = text_of(attributes, names.SERVICE_TIER) or None
    record.usage = usage = _usage(attributes)
    # With the count, since a tracer that cuts long values makes a growing prompt look the same each time.
    if prompt := first(attributes, names.PROMPT):
        record.args_digest = f"{digest(prompt)}:{usage.input_tokens}"
    record.digest = digest(first(attributes, names.REPLY))


def _usage(attributes: Attributes) -> Usage:
    counts = {field: count for field, keys in names.USAGE.items() if (count := first(attributes, keys))}
    try:
        usage = msgspec.convert(counts, Usage, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    # Totals should include their parts. One that is smaller comes from an instrumentation that counts them apart.
    usage.cache_write_tokens = max(usage.cache_write_tokens, usage.cache_write_1h_tokens)
    if (cached := usage.cache_read_tokens + usage.cache_write_tokens) > usage.input_tokens:
        usage.input_tokens += cached
    if usage.reasoning_tokens > usage.output_tokens:
        usage.output_tokens += usage.reasoning_tokens
    return usage


def _parsed(value: Any) -> Any:
    """Most tracers give structured content as JSON text."""
    if isinstance(value, str) and len(value) <= _MAX_PARSED_CHARS and value.startswith(("{", "[", '"')):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value
