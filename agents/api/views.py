"""Serves the management endpoints."""

from typing import Any
from urllib.parse import quote, unquote

import msgspec
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from agents import keys
from agents.api.decoding import decode, tidy, too_large
from agents.api.registry import Endpoint, all_endpoints
from agents.api.steps import problem_headers
from agents.config import current_config
from agents.gate.intake import problem, tenant_for
from agents.hosts.visits import limit_key
from agents.models import ApiKey
from brakeline.wire import MAX_BODY_BYTES, MAX_ID_LENGTH
from ledger import clock
from ledger.errors import Refused


@csrf_exempt
@login_not_required
def dispatch(request: HttpRequest) -> HttpResponse:
    raw_path = getattr(request, "scope", {}).get("raw_path", b"").decode("latin-1") or quote(request.path)
    path = raw_path.partition("/api/v1/")[2]
    matches = {each.method: (each, match) for each in all_endpoints() if (match := each.pattern.fullmatch(path))}
    try:
        if not matches:
            raise Refused("There is no such endpoint. See /api/v1/openapi.json", status=404)
        if request.method not in matches:
            response = problem_response(Refused(f"Use {' or '.join(matches)} here", status=405))
            response["Allow"] = ", ".join(matches)
            return response
        endpoint, match = matches[request.method]
        key = authenticate(request, endpoint.roles)
        answer = endpoint.function(key=key, **_arguments(request, endpoint, key, match.groupdict()))
    except Refused as error:
        return problem_response(error)
    except (OperationalError, InterfaceError):
        return problem_response(Refused("The database is busy or unavailable. Try again shortly.", status=503))
    if answer is None:
        return HttpResponse(status=204)
    return HttpResponse(msgspec.json.encode(answer), "application/json")


def authenticate(request: HttpRequest, roles: tuple[str, ...]) -> ApiKey:
    sha256 = keys.bearer_fingerprint(request.headers.get("Authorization", ""))
    config = current_config()
    key = keys.require_role(config.keys.get(sha256), roles)
    keys.note_use(key, clock.now_ms())
    limit_key(config, key)
    return key


def problem_response(error: Refused) -> HttpResponse:
    answer = problem(error)
    content = msgspec.json.encode(answer)
    return HttpResponse(content, "application/problem+json", error.status, headers=problem_headers(answer))


def _arguments(request: HttpRequest, endpoint: Endpoint, key: ApiKey, ids: dict[str, str]) -> dict[str, Any]:
    texts = {name: unquote(value) for name, value in ids.items()}
    texts |= {name: request.GET[name] for name in endpoint.query_names if request.GET.get(name)}
    for name, text in texts.items():
        if len(text) > MAX_ID_LENGTH:
            raise Refused(f"{name}: Expected text of 1 to {MAX_ID_LENGTH} characters", name)
    arguments: dict[str, Any] = dict(texts)
    if key.tenant_id is not None:
        if "tenant" not in ids and "tenant" not in endpoint.query_names:
            raise Refused("This key is bound to a tenant, and this call concerns them all", status=403)
        arguments["tenant"] = tenant_for(key, arguments.get("tenant"))
    if endpoint.decoder:
        arguments["body"] = decode(endpoint.decoder, tidy(_body(request)))
    return arguments


def _body(request: HttpRequest) -> bytes:
    try:
        body = request.read(MAX_BODY_BYTES + 1)
    except RequestDataTooBig:
        raise too_large() from None
    if len(body) > MAX_BODY_BYTES:
        raise too_large()
    return body
