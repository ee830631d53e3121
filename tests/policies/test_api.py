from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client

from agents import keys
from agents.config import current_config
from ledger.models import AuditEntry, Tenant
from tests.support.server import unique

POLICY, OVERRIDE = "policies/bot", "tenants/acme/policies/bot"


@pytest.fixture
def api(db):
    client = Client(headers={"Authorization": f"Bearer {keys.create_key('admin')}"})

    def call(method, path, body=None, status=200):
        options = {} if body is None else {"data": body, "content_type": "application/json"}
        response = getattr(client, method.lower())(f"/api/v1/{path}", **options)
        assert response.status_code == status, response.content
        return response.json() if response.content else None

    return call


@pytest.mark.parametrize("path", [POLICY, OVERRIDE])
def test_a_reply_can_be_sent_back_as_it_is(api, path):
    tools = {"status": {"role": "poller", "poll_limit_s": 60}}
    hosts = {"https://A.example/": {}}
    api("PUT", path, {"preset": "support", "max_cost_usd": 0.125, "tools": tools, "hosts": hosts})
    reply = api("GET", path)
    assert (reply["max_cost_usd"], reply["tools"], list(reply["hosts"])) == ("0.125", tools, ["a.example"])
    assert api("PUT", path, reply) == reply


def test_an_override_binds_its_tenant_alone_until_it_is_removed(api, gate):
    api("PUT", POLICY, {"max_steps": 50, "hosts": {"a.example": {"role": "poller"}}})
    api("PUT", OVERRIDE, {"max_cost_usd": "1", "hosts": {"A.EXAMPLE": {"max_calls": 3}}})
    effective = api("GET", f"{OVERRIDE}/effective")
    assert (effective["max_steps"], effective["hosts"]) == (50, {"a.example": {"role": "poller", "max_calls": 3}})
    assert gate.call(usd="2", agent="bot").verdict == "stop"
    assert gate.call(usd="2", agent="bot", tenant="other").verdict == "allow"

    api("DELETE", OVERRIDE, status=204)
    assert gate.call(usd="2", agent="bot", session="later").verdict == "allow"
    assert api("GET", OVERRIDE) == {}
    assert [each["tenant"] for each in api("GET", "policies")] == [None]
    assert [bool(each["document"]) for each in api("GET", f"{OVERRIDE}/versions")] == [False, True]
    assert AuditEntry.objects.filter(action="policy.remove").count() == 1


@pytest.mark.parametrize("path", [POLICY, OVERRIDE])
@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"max_steps": None}, "max_steps"),
        ({"max_tokens": None}, "max_tokens"),
        ({"max_cost_usd": None}, "max_cost_usd"),
        ({"max_cost_usd": "Infinity"}, "max_cost_usd"),
        ({"max_requests_per_host": None}, "max_requests_per_host"),
        ({"loops": None}, "loops"),
        ({"loops": {"fruitless_calls": 10**6}}, "loops.fruitless_calls"),
        ({"on_trip": {"L4": "ignore"}}, "on_trip.L4"),
        ({"mode": "off"}, "mode"),
        ({"max_step": 5}, "max_step"),
        ({"hosts": {"https://a.example/search": {}}}, "hosts"),
        ({"hosts": {"https://a.example?q=1": {}}}, "hosts"),
        ({"hosts": {"a.example/": {}, "a.example": {}}}, "hosts"),
        ({"hosts": {"a.example": {}, "A.example": {}}}, "hosts"),
    ],
)
def test_a_document_that_drops_a_layer_or_is_wrong_is_refused_by_field(api, path, body, field):
    assert api("PUT", path, body, status=400)["field"] == field
    assert api("GET", "policies") == []
    assert not Tenant.objects.exists()


@pytest.mark.parametrize(("first", "second"), [(POLICY, OVERRIDE), (OVERRIDE, POLICY)])
def test_documents_that_load_alone_but_not_together_are_refused(api, first, second):
    api("PUT", first, {"tools": {f"a{number}": {"max_calls": 1} for number in range(150)}})
    problem = api("PUT", second, {"tools": {f"b{number}": {"max_calls": 1} for number in range(150)}}, status=400)
    assert "together with" in problem["detail"]
    assert len(current_config().limits_for("bot", Tenant.objects.get_or_create(name="acme")[0].id).policy.tools) == 150


def test_history_pages_backwards_and_names_the_author(api):
    for steps in (1, 2, 3):
        api("PUT", f"{POLICY}?comment=to+{steps}", {"max_steps": steps})
    older = api("GET", f"{POLICY}/versions?before=3")
    assert [(each["version"], each["comment"]) for each in older] == [(2, "to 2"), (1, "to 1")]
    assert older[0]["author"].startswith("key ")
    assert api("GET", f"{POLICY}/versions?before=x", status=400)["field"] == "before"


def test_of_simultaneous_saves_from_one_version_exactly_one_wins(server):
    agent, headers = unique("agent"), {"Authorization": f"Bearer {server.admin_key}"}
    urls = [f"{url}/api/v1/policies/{agent}?version=0" for url in (server.url, server.second_url) * 4]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda url: server.http.put(url, json={"max_steps": 7}, headers=headers), urls)
        assert sorted(reply.status_code for reply in replies) == [200] + [409] * 7
    assert len(server.manage("GET", "policies", agent, "versions")) == 1


def test_the_audit_log_gives_inherited_values_before_and_after(api, client_as):
    api("PUT", POLICY, {"preset": "support", "max_steps": 50})
    api("PUT", OVERRIDE, {"max_steps": 20, "max_tokens": 9})
    api("DELETE", OVERRIDE, status=204)
    rows = client_as().get("/audit/?q=policy").context["rows"]
    removed, overridden, first = (changes for _, changes in rows)
    assert {("max_steps", "500", "50"), ("max_tokens", "2000000", "50000")} < set(first)
    assert overridden == [("max_steps", "50", "20"), ("max_tokens", "50000", "9")]
    assert removed == [(name, after, before) for name, before, after in overridden]
