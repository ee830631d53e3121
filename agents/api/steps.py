"""`POST /api/v1/steps` and `/visits`, as plain ASGI: Django's request cycle would cost ten times the step itself."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from time import perf_counter
from typing import Any

import msgspec

from agents import keys
from agents.api.decoding import decode, tidy, too_large
from agents.config import current_config, known_config
from agents.gate.intake import Item, prepare, prepare_visit, problem, tenant_for
from agents.gate.queue import gate
from agents.models import ApiKey, KeyRole
from agents.watch.meter import meter
from brakeline import wire
from brakeline.serving.headers import rate_limit_headers
from ledger.errors import Refused

MAX_RECORDS = 10_000
PROBLEM_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]


class _Whose(msgspec.Struct):
    tenant: str


_whose = msgspec.json.Decoder(_Whose)
_one = msgspec.json.Decoder(wire.StepRequest)
_visit = msgspec.json.Decoder(wire.Visit)
_many = msgspec.json.Decoder(list[msgspec.Raw])
_encode = msgspec.json.Encoder().encode
_JSON = (b"content-type", b"application/json")


async def application(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    started_s = perf_counter()
    try:
        if scope["method"] != "POST":
            raise Refused("Only POST is allowed here", status=405)
        headers = dict(scope["headers"])
        key = await authenticate(headers.get(b"authorization", b""))
        body = tidy(await read_body(headers, receive))
        if scope["path"].endswith("/visits"):
            visit = prepare_visit(key, decode(_visit, body))
            await gate.submit([visit])
            answer: object = visit.answer
        elif body.lstrip()[:1] == b"[":
            answer = await _answer_all(key, body)
        else:
            request = decode(_one, body)
            gate.require_room(tenant_for(key, request.tenant))
            item = prepare(key, request)
            await gate.submit([item])
            answer = item.answer
    except Refused as error:
        answer = problem(error)
    meter.observe(started_s, answer)
    content = _encode(answer)
    status, sent = 200, [_JSON, (b"content-length", b"%d" % len(content))]
    if isinstance(answer, wire.Problem):
        status, sent[0] = answer.status, (b"content-type", b"application/problem+json")
        extra = {"Allow": "POST"} if status == 405 else problem_headers(answer)
        sent += [(name.lower().encode(), value.encode()) for name, value in extra.items()]
    await send({"type": "http.response.start", "status": status, "headers": sent})
    await send({"type": "http.response.body", "body": content})


def problem_headers(answer: wire.Problem) -> dict[str, str]:
    if isinstance(answer, wire.RateProblem):
        return {"Retry-After": str(answer.retry_after_s), **rate_limit_headers(answer.quotas)}
    return PROBLEM_HEADERS.get(answer.status, {})


async def authenticate(authorization: bytes) -> ApiKey:
    """The agent key in an Authorization header. The gate checks again, in its transaction, that it still stands."""
    sha256 = keys.bearer_fingerprint(authorization.decode("latin-1"))
    config = known_config()
    key = config.keys.get(sha256) if config else None
    if key is None and sha256:
        key = (await gate.fresh_config()).keys.get(sha256)
    return keys.require_role(key, (KeyRole.AGENT,))


async def read_body(headers: Mapping[bytes, bytes], receive: Receive, limit: int = wire.MAX_BODY_BYTES) -> bytes:
    if int(headers.get(b"content-length", 0)) > limit:
        raise too_large(limit)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refused("The request was cut short")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise too_large(limit)
        if not message.get("more_body"):
            return b"".join(chunks)


def warm_up() -> None:
    current_config()


async def drain() -> None:
    await gate.drain()
    await meter.flush()


async def _answer_all(key: ApiKey, body: bytes) -> list[wire.Reply | wire.Problem | None]:
    raw_items = decode(_many, body)
    if len(raw_items) > wire.MAX_ITEMS:
        raise Refused(f"An array may hold {wire.MAX_ITEMS:,} requests at most", status=413)
    entries: list[Item | wire.Problem] = []
    records = 0
    with suppress(msgspec.DecodeError, IndexError):
        gate.require_room(key.tenant.name if key.tenant else _whose.decode(raw_items[0]).tenant)
    for raw in raw_items:
        try:
            request = decode(_one, raw)
            records += len(request.record or ())
            entries.append(prepare(key, request))
        except Refused as error:
            entries.append(problem(error))
        if records > MAX_RECORDS:
            raise Refused(f"An array may hold {MAX_RECORDS:,} records in all", "record", 413)
    if items := [entry for entry in entries if isinstance(entry, Item)]:
        await gate.submit(items)
    return [entry.answer if isinstance(entry, Item) else entry for entry in entries]
