"""`POST /v1/traces`, as plain ASGI. It answers in the request's own encoding, as OTLP asks."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agents.api.steps import Receive, Send, authenticate, problem_headers, read_body
from agents.gate.intake import SpanItem, problem
from agents.gate.queue import gate
from agents.models import ApiKey
from agents.otlp import intake
from agents.otlp.spans import JSON, MAX_PROTOBUF_BYTES, PROTOBUF
from brakeline.wire import Problem
from ledger.errors import Refused

# One, which keeps a large body off the event loop and bounds the memory that decoding takes.
_decoder = ThreadPoolExecutor(1, "otlp")


async def application(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    headers = dict(scope["headers"])
    content_type = _header(headers, b"content-type").partition(";")[0].strip()
    try:
        if scope["method"] != "POST":
            raise Refused("Only POST is allowed here", status=405)
        key = await authenticate(headers.get(b"authorization", b""))
        body = await read_body(headers, receive, MAX_PROTOBUF_BYTES)
        jobs, rejected = await asyncio.get_running_loop().run_in_executor(
            _decoder, _prepare, key, body, content_type, _header(headers, b"content-encoding")
        )
        answer = await _book(jobs, rejected)
    except Refused as error:
        answer = problem(error)
    status, extra = 200, {}
    if isinstance(answer, Problem):
        status, extra = answer.status, {"Allow": "POST"} if answer.status == 405 else problem_headers(answer)
        answer = Status(message=answer.detail)
    content_type, content = _encoded(answer, content_type)
    sent = {"content-type": content_type, "content-length": str(len(content)), **extra}
    await send(
        {
            "type": "http.response.start",
            "status": status,
            "headers": [(name.lower().encode(), value.encode()) for name, value in sent.items()],
        }
    )
    await send({"type": "http.response.body", "body": content})


def _header(headers: Mapping[bytes, bytes], name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1").lower()


def _prepare(key: ApiKey, body: bytes, content_type: str, encoding: str) -> tuple[list[SpanItem], list[Problem]]:
    export = intake.decode(body, content_type, encoding)
    return intake.prepare(key, export), [problem(error) for error in export.rejected]


async def _book(jobs: list[SpanItem], rejected: list[Problem]) -> Message | Problem:
    """If any part fails, the exporter is told to send it all again, which books only what is missing."""
    if rejected and not any(job.reports for job in jobs):
        # Exporters log an error status, where most say nothing of a partial success.
        return rejected[0]
    for job in jobs:
        await gate.submit([job])
        if isinstance(job.answer, Problem):
            return job.answer
        rejected += [item.answer for item in job.answer or () if isinstance(item.answer, Problem)]
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = len(rejected)
        response.partial_success.error_message = rejected[0].detail
    return response


def _encoded(message: Message, content_type: str) -> tuple[str, bytes]:
    if content_type == PROTOBUF:
        return content_type, message.SerializeToString()
    return JSON, MessageToJson(message, indent=None).encode()
