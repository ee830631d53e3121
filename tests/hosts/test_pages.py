"""The hosts pages, in a browser and without one."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from playwright.sync_api import expect

from agents.hosts.models import Limit
from ledger import clock
from ledger.models import AuditEntry
from tests.console.axe import assert_accessible
from tests.hosts.test_limits import ask

MARKUP = "<img src=x onerror=alert(1)>"


def report(server, tenant, session, host, *statuses):
    calls = [{"id": f"{host}-{n}", "kind": "http", "name": host, "status": status} for n, status in enumerate(statuses)]
    server.step(tenant, session, agent="collector", record=calls)


def visit(server, tenant, caller):
    body = {"tenant": tenant, "service": "catalog", "caller": caller}
    return server.http.post("/api/v1/visits", json=body, headers={"Authorization": f"Bearer {server.agent_key}"}).json()


def verdict(server, tenant, host, step):
    return server.step(tenant, "next", check={"id": step, "kind": "http", "name": host})["verdict"]


def test_an_operator_finds_a_failing_host_limits_it_and_lets_calls_go(embedded_server, tenant, open_page):
    server = embedded_server
    server.manage("PUT", "tenants", tenant, "hosts", "down.example", circuit_cool_down_s=3600)
    report(server, tenant, "healthy", "stats.example", *[200] * 40, 404)
    page = open_page(server, "/", "operator", [tenant])
    page.get_by_role("link", name="Hosts", exact=True).click()
    healthy = page.get_by_role("row").filter(has_text="stats.example")
    expect(healthy).to_contain_text("41 of 2,000")
    expect(healthy).to_contain_text("200 × 40")

    report(server, tenant, MARKUP, "down.example", *[503] * 5)
    expect(page.get_by_role("row").nth(1)).to_contain_text("Circuit open")
    assert_accessible(page)
    page.get_by_role("link", name="down.example").click()
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
    assert_accessible(page)
    assert verdict(server, tenant, "down.example", "a") == "skip"
    page.get_by_role("button", name="Let calls go ahead").click()
    page.get_by_role("button", name="Let them go").click()
    expect(page.get_by_text("Circuit open")).to_have_count(0)
    assert verdict(server, tenant, "down.example", "b") == "allow"

    page.get_by_role("button", name="Edit limits").click()
    page.get_by_label("Requests a day").fill("6")
    page.get_by_label("Heavy endpoints").fill("GET /export often")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Line 1: write it like")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Heavy endpoints").fill("GET /export/* 5/minute")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Quota used up")).to_be_visible()
    expect(page.get_by_role("cell", name="GET /export/*")).to_be_visible()
    assert verdict(server, tenant, "down.example", "c") == "stop"

    page.goto("/hosts/limits/")
    assert_accessible(page)
    page.get_by_role("row").filter(has_text="down.example").get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("row").filter(has_text="down.example")).to_have_count(0)
    assert verdict(server, tenant, "down.example", "c") == "allow"


def test_an_owner_sees_its_callers_on_a_phone_and_bars_one(embedded_server, tenant, open_page):
    for caller in ("192.0.2.1", MARKUP, MARKUP):
        visit(embedded_server, tenant, caller)
    phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
    page = open_page(embedded_server, "/hosts/services/", "operator", [tenant], **phone)
    page.get_by_role("link", name="catalog").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert_accessible(page)
    page.get_by_role("button", name="Edit limits").click()
    page.get_by_label("Callers with limits of their own").fill("192.0.2.1 0/day")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Quota used up")).to_be_visible()
    assert [visit(embedded_server, tenant, caller)["allowed"] for caller in ("192.0.2.1", MARKUP)] == [False, True]


@pytest.mark.parametrize(
    "typed", ["GET /export/* 5/minute 1000/day", "\r\n  GET   /export/*,  1,000 per day; 5 / MIN \r\n"]
)
def test_limits_are_read_as_people_type_them_and_audited(client_as, typed):
    form = {"name": " HTTPS://Bücher.example/ ", "per_day": "2,500", "endpoints": typed, "reason": "Their terms"}
    client_as("admin").post(f"{reverse('host-limit-edit')}?scope=shared", form)
    row = Limit.objects.get()
    heavy = {"method": "GET", "path": "/export/*", "per_minute": 5, "per_day": 1000}
    assert row.name == "xn--bcher-kva.example"
    assert row.document == {"per_minute": None, "per_day": 2500, "endpoints": [heavy]}
    assert AuditEntry.objects.get(action="shared.limits").reason == "Their terms"


def test_an_admin_limits_a_key(gate, client_as):
    client = client_as("admin")
    client.post(reverse("key-limit-edit"), {"key": gate.key.id, "per_minute": "1"})
    assert gate.key.prefix in client.get(reverse("host-limits")).text
    assert [getattr(gate.send(), "status", 200) for _ in range(2)] == [200, 429]


def test_a_tenants_operator_cannot_set_every_tenants_limit(gate, client_as):
    ask(gate)
    ask(gate, tenant="other")
    form = {"name": "*", "circuit_failures": "5", "circuit_cool_down_s": "30"}
    client = client_as("operator", ["acme"])
    for tenant in ("", "other", "acme"):
        client.post(reverse("host-limit-edit"), form | {"tenant": tenant})
    assert [row.tenant.name for row in Limit.objects.all()] == ["acme"]


def test_the_list_takes_as_many_queries_for_many_hosts_as_for_few(gate, client_as):
    client, counts, gate.now_ms = client_as("viewer"), [], clock.now_ms()
    for size in (2, 60):
        for number in range(size):
            ask(gate, host=f"h{number}.example", tenant=f"t{number}")
        client.get(reverse("hosts"))
        with CaptureQueriesContext(connection) as queries:
            assert "h1.example" in client.get(reverse("hosts")).text
        counts.append(len(queries))
    assert counts[0] == counts[1]
