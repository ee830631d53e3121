"""The OpenAPI document, made from the same types that decode requests."""

import inspect
from functools import cache
from typing import Annotated, Any

import msgspec
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agents.api.registry import Endpoint, all_endpoints
from brakeline import wire
from brakeline._version import __version__

_STEPS_BODY = wire.StepRequest | Annotated[list[wire.StepRequest], msgspec.Meta(max_length=wire.MAX_ITEMS)]
_ID = {"type": "string", "minLength": 1, "maxLength": wire.MAX_ID_LENGTH}
_ERRORS = {
    400: "A field is missing or wrong; `field` names it",
    401: "The key is missing, unknown or revoked",
    403: "The key has another role, or is bound to another tenant",
    404: "No such tenant or session",
    409: "A step id was used for another call, or the session is killed",
    413: "Over 4 MiB or 1,000 items",
    429: "The key is over the rate limit set with PUT /api/v1/keys/{prefix}/limit",
    503: "The server is busy or its database unavailable",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait", "schema": {"type": "integer"}}}
_RATE_LIMIT = {
    "RateLimit": {
        "description": "The nearest quota: `r` left for `t` seconds",
        "schema": {"type": "string"},
    },
    "RateLimit-Policy": {"description": "Each quota: `q` requests in `w` seconds", "schema": {"type": "string"}},
}
_HEADERS = {429: {"headers": _RETRY_AFTER | _RATE_LIMIT}, 503: {"headers": _RETRY_AFTER}}


@require_safe
@login_not_required
def view(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_document(), "application/json")


@cache
def _document() -> bytes:
    components: dict[str, Any] = {}

    def schema(kind: Any) -> dict[str, Any]:
        (described,), used = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        components.update(used)
        return described

    def operation(name: str, about: str, body: dict[str, Any] | None, reply: dict[str, Any] | None) -> dict[str, Any]:
        problem = {"application/problem+json": {"schema": schema(wire.Problem)}}
        responses = {
            str(status): {"description": text, "content": problem} | _HEADERS.get(status, {})
            for status, text in _ERRORS.items()
        }
        done = {"200": {"description": "Done", "content": _json(reply)}} if reply else {"204": {"description": "Done"}}
        described = {"operationId": name, "description": about, "responses": done | responses}
        return described | ({"requestBody": {"required": True, "content": _json(body)}} if body else {})

    replies = {"type": "array", "items": {"anyOf": [schema(wire.Reply), schema(wire.Problem)]}}
    about_steps = (
        "Record how earlier calls ended and ask whether the next may run. Every verdict is HTTP 200. An array is "
        "decided in order, with a problem document in the place of any bad item. Key role: agent."
    )
    steps = operation("steps", about_steps, schema(_STEPS_BODY), {"anyOf": [schema(wire.Reply), replies]})
    about_visits = (
        "Ask whether a service of yours should serve a caller's request, and count it. Every answer is HTTP 200. "
        "Key role: agent."
    )
    visits = operation("visits", about_visits, schema(wire.Visit), schema(wire.Pass))
    paths: dict[str, dict[str, Any]] = {"/api/v1/steps": {"post": steps}, "/api/v1/visits": {"post": visits}}
    for each in all_endpoints():
        body, reply = each.documented_body or each.hints.get("body"), each.hints["return"]
        about = f"{inspect.getdoc(each.function) or ''} Key role: {' or '.join(each.roles)}.".strip()
        described = operation(
            each.function.__name__, about, body and schema(body), None if reply is type(None) else schema(reply)
        )
        paths.setdefault(f"/api/v1/{each.path}", {})[each.method.lower()] = described | _parameters(each)
    return msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "Brakeline", "version": __version__},
            "security": [{"key": []}],
            "paths": paths,
            "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        }
    )


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _parameters(endpoint: Endpoint) -> dict[str, Any]:
    in_path = [{"name": name, "in": "path", "required": True, "schema": _ID} for name in endpoint.pattern.groupindex]
    # An empty value in a query counts as left out.
    in_query = [{"name": name, "in": "query", "schema": _ID | {"minLength": 0}} for name in endpoint.query_names]
    return {"parameters": in_path + in_query}
