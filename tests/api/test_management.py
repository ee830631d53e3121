import pytest

from tests.support.processes import wait_for
from tests.support.server import unique


def check(id, usd="0.10"):
    return {"id": id, "kind": "llm", "name": "gpt-4o", "estimate": {"cost_usd": usd}}


def test_put_replaces_a_tenants_caps(server, tenant):
    put = server.manage("PUT", "tenants", tenant, daily_cap_usd="1.5", monthly_cap_usd=30, timezone="asia/shanghai")
    assert (put["daily_cap_usd"], put["monthly_cap_usd"], put["timezone"]) == ("1.50", "30.00", "Asia/Shanghai")
    assert put["resets_at"].endswith("T16:00:00Z")
    server.step(tenant, "s", check=check("a"), record=[{"id": "b", "kind": "tool", "name": "t", "cost_usd": "0.25"}])
    got = server.manage("GET", "tenants", tenant)
    assert (got["spent_today_usd"], got["held_usd"]) == ("0.25", "0.10")
    again = server.manage("PUT", "tenants", tenant)
    assert (again["daily_cap_usd"], again["monthly_cap_usd"], again["timezone"]) == ("20.00", None, "UTC")


@pytest.mark.parametrize(
    ("kind", "body", "field"),
    [
        ("tenants", {"daily_cap_usd": None}, "daily_cap_usd"),
        ("tenants", {"daily_cap_usd": "-1"}, "daily_cap_usd"),
        ("tenants", {"monthly_cap_usd": "Infinity"}, "monthly_cap_usd"),
        ("tenants", {"timezone": "../etc/passwd"}, "timezone"),
        ("tenants", {"daily_cap": "1"}, "daily_cap"),
        ("policies", {"max_steps": None}, "max_steps"),
        ("policies", {"max_cost_usd": "-1"}, "max_cost_usd"),
        ("policies", {"preset": "huge"}, "preset"),
        ("policies", {"loops": {"fruitless_calls": 10**6}}, "loops.fruitless_calls"),
    ],
)
def test_a_bad_setting_is_refused_by_name(embedded_server, kind, body, field):
    response = embedded_server.api("PUT", kind, unique(), **body)
    assert (response.status_code, response.json()["field"]) == (400, field)


def test_a_policy_takes_the_rest_from_its_preset(server):
    agent = unique()
    assert server.manage("GET", "policies", agent)["max_steps"] == 500
    policy = server.manage("PUT", "policies", agent, preset="coding", max_cost_usd=0.1)
    assert (policy["max_steps"], policy["max_cost_usd"], policy["mode"]) == (2000, "0.10", "enforce")
    assert server.manage("PUT", "policies", agent, **policy) == policy
    assert server.manage("PUT", "policies", agent, max_tokens=9)["max_steps"] == 500


def test_ids_may_be_any_text(server):
    tenant, session = f"{unique()}/sessions/客户 %2F?", "a/b#c\n"
    server.step(tenant, session, check=check("a"))
    assert server.manage("GET", "tenants", tenant)["tenant"] == tenant
    assert server.session(tenant, session)["session"] == session


def test_a_change_reaches_every_process_before_its_reply(server, tenant):
    agent = unique()

    def verdict(id):
        return server.step(tenant, "s", url=server.second_url, agent=agent, check=check(id))["verdict"]

    assert verdict("a") == "allow"
    server.manage("PATCH", "tenants", tenant, "sessions", "s", state="paused")
    assert verdict("b") == "wait"
    server.manage("PATCH", "tenants", tenant, "sessions", "s", state="running")
    server.manage("PUT", "tenants", tenant, daily_cap_usd="0")
    assert verdict("b") == "stop"
    server.manage("PUT", "tenants", tenant)
    assert verdict("b") == "allow"
    server.manage("PUT", "policies", agent, max_steps=2)
    assert verdict("c") == "stop"
    assert server.manage("PATCH", "tenants", tenant, "sessions", "s", max_steps=3)["state"] == "running"
    assert verdict("c") == "allow"


def test_a_kill_is_final(server, tenant):
    server.step(tenant, "s")
    path = "tenants", tenant, "sessions", "s"
    assert [server.manage("PATCH", *path, state="killed")["state"] for _ in range(2)] == ["killed", "killed"]
    assert server.api("PATCH", *path, state="running").status_code == 409


def test_who_may_manage_what(embedded_server, tenant):
    server = embedded_server
    assert server.api("GET", "tenants", tenant).status_code == 404
    assert server.api("GET", "tenants", tenant, key=server.agent_key).status_code == 403
    assert server.api("GET", "tenants", tenant, key="bl_wrong").status_code == 401
    bound = server.key("admin", tenant)
    assert server.api("GET", "tenants", tenant, key=bound).status_code == 200
    assert server.api("GET", "tenants", tenant, "sessions", "none", key=bound).status_code == 404
    assert server.api("GET", "tenants", "other", key=bound).status_code == 403
    assert server.api("PUT", "policies", "any", key=bound).status_code == 403
    assert server.api("DELETE", "tenants", tenant).status_code == 405


def test_workers_trip_sessions_that_never_ask_again(server, tenant):
    agent, spent = unique(), {"id": "a", "kind": "llm", "name": "gpt-4o"}
    server.step(tenant, "over", record=[spent | {"cost_usd": "6"}])
    server.step(tenant, "capped", record=[spent | {"cost_usd": "1"}])
    server.step(tenant, "governed", agent=agent, record=[spent | {"cost_usd": "1"}])
    server.manage("PATCH", "tenants", tenant, "sessions", "capped", max_cost_usd="0.50")
    server.manage("PUT", "policies", agent, max_cost_usd="0.50")
    wait_for(lambda: {server.session(tenant, key)["state"] for key in ("over", "capped", "governed")} == {"stopped"})
    assert server.session(tenant, "over")["layer"] == "L3"


def test_the_openapi_document_describes_the_contract(embedded_server):
    document = embedded_server.http.get("/api/v1/openapi.json").json()
    assert set(document["paths"]["/api/v1/steps"]) == {"post"}
    assert set(document["paths"]["/api/v1/tenants/{tenant}/sessions/{session}"]) == {"get", "patch"}
    assert "max_steps" in document["components"]["schemas"]["Policy"]["properties"]
