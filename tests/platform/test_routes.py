"""Walks every route as every kind of visitor. Each area declares its routes in tests/<area>/routes.py."""

import itertools
import re
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, reverse

from agents import keys
from agents.api.registry import all_endpoints
from agents.models import KeyRole, Step
from console.accounts.models import Role
from console.urls import leaves
from ledger import clock
from ledger.tenants import get_or_create_tenant
from tests.gate.harness import Harness
from tests.support.processes import ROOT
from tests.support.routes import PUBLIC

ROUTES = [
    route
    for path in sorted(ROOT.glob("tests/*/routes.py"))
    if path.parent.name != "support"
    for route in import_module(f"tests.{path.parent.name}.routes").ROUTES
]
# Text that only the tenant's own people may see, and that only roles with payloads may see.
TENANT, SESSION, PAYLOAD = "tenant-7f3a", "session-9c1e", "payload-5d2b"
BINDINGS = {"unbound": [], "member": [TENANT], "outsider": ["another"]}


@pytest.fixture
def world(db):
    gate = Harness()
    gate.now_ms = clock.now_ms()
    where = {"tenant": TENANT, "session": SESSION, "agent": "bot"}
    for _ in range(7):
        gate.call("tool", args={"query": PAYLOAD}, result={"error": PAYLOAD}, **where)
        gate.call("llm", usd="0.25", result=PAYLOAD, **where)
    gate.work()
    session = gate.session(SESSION, TENANT)
    step = Step.objects.filter(session=session).order_by("pk").first()
    return SimpleNamespace(tenant=session.tenant, session=session, step=step, gate=gate)


def visitors(client_as):
    yield "stranger", "outsider", Client()
    for role, (binding, tenants) in itertools.product(Role.values, BINDINGS.items()):
        yield role, binding, client_as(role, tenants)
    for role, (binding, tenants) in itertools.product(KeyRole.values, BINDINGS.items()):
        key = keys.create_key(role, *map(get_or_create_tenant, tenants))
        yield f"key:{role}", binding, Client(headers={"Authorization": f"Bearer {key}"})


def visit(client, route, url, data):
    """Changes are rolled back, so that every visitor finds the same world."""
    with transaction.atomic():
        as_json = url.startswith(("/api/", "/v1/")) and route.method != "GET"
        options = {"content_type": "application/json"} if as_json else {}
        response = getattr(client, route.method.lower())(url, data, **options)
        text = b"".join(response).decode(errors="replace")
        transaction.set_rollback(True)
    return response, text


def test_every_route_is_declared():
    declared = {route.name for route in ROUTES} | {f"{route.method} {route.name}" for route in ROUTES}
    pages = {name for name, _ in leaves(get_resolver().url_patterns)} - {"api"}
    api = {f"{endpoint.method} /api/v1/{endpoint.path}" for endpoint in all_endpoints()}
    assert not sorted((pages | api) - declared), "Declare these in tests/<area>/routes.py"


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume")
@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.name}")
def test_a_route_admits_exactly_those_it_declares(route, world, client_as):
    args = list(route.args(world)) if route.args else []
    data = route.data(world) if route.data else {}
    url = re.sub(r"\{\w+\}", "{}", route.name).format(*args) if route.name[0] == "/" else reverse(route.name, args=args)
    asked = url + str(data)
    for role, binding, client in visitors(client_as):
        response, text = visit(client, route, url, data)
        status, visitor = response.status_code, f"{role} ({binding}) at {url}"
        assert status < 500, visitor
        if route.who == PUBLIC:
            assert status not in (401, 403), visitor
        else:
            allowed = (
                role in route.who.split()
                and not (route.everywhere and binding != "unbound")
                and not (route.args and not route.shared and binding == "outsider")
            )
            refused = status in (401, 403, 404) or response.get("Location", "").startswith("/sign-in/?next=")
            assert status != 405 or not allowed, f"{visitor}: declared with the wrong method"
            assert refused != allowed, f"{visitor} got {status}, and should be {'let in' if allowed else 'refused'}"
        if binding == "outsider":
            assert not [mark for mark in (TENANT, SESSION, PAYLOAD) if mark in text and mark not in asked], visitor
        if role == "finance":
            assert PAYLOAD not in text, visitor
