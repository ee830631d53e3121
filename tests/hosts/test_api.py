"""Setting limits through the API, and the API's own limit on a key."""

import pytest


def test_a_key_is_limited_on_every_endpoint_and_process(server, tenant):
    key = server.key("agent")
    server.manage("PUT", "keys", key[:9], "limit", per_minute=3)
    body, headers = {"tenant": tenant, "session": "s"}, {"Authorization": f"Bearer {key}"}
    assert server.http.get(f"/api/v1/briefing?tenant={tenant}", headers=headers).status_code == 200
    replies = server.post_steps([body] * 3, key, server.second_url).json()
    assert [reply.get("status") for reply in replies] == [None, None, 429]
    for refused in (server.post_steps(body, key), server.http.get("/api/v1/briefing", headers=headers)):
        assert refused.status_code == 429 and 1 <= int(refused.headers["Retry-After"]) <= 60
        assert "3 requests a minute for this key" in refused.json()["detail"]
        assert refused.headers["RateLimit"].startswith('"key_per_minute";r=0;t=')
    assert server.post_steps(body).status_code == 200
    server.manage("PUT", "keys", key[:9], "limit")
    assert server.post_steps(body, key).status_code == 200


def test_the_openapi_document_tells_of_the_limit(client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    refusal = paths["/api/v1/steps"]["post"]["responses"]["429"]
    assert "rate limit" in refusal["description"] and {"Retry-After", "RateLimit"} <= refusal["headers"].keys()
    assert "put" in paths["/api/v1/keys/{prefix}/limit"]


def test_put_replaces_and_delete_restores_the_default(server, tenant):
    path = "tenants", tenant, "hosts"
    server.manage("PUT", *path, "https://API.example.com/", per_minute=5, per_day=6)
    server.manage("PUT", *path, "api.example.com", per_minute=7)
    limits = server.manage("GET", *path, "api.example.com:443")
    assert (limits["per_minute"], limits["per_day"]) == (7, 2000)
    assert server.api("DELETE", *path, "api.example.com").status_code == 204
    assert server.manage("GET", *path, "api.example.com")["per_minute"] == 300


@pytest.mark.parametrize(
    ("host", "body", "field"),
    [
        ("api.example.com/v1", {}, "host"),
        ("a.*.com", {}, "host"),
        ("api.example.com", {"per_minute": 0}, "per_minute"),
        ("api.example.com", {"per_hour": 5}, "per_hour"),
        ("api.example.com", {"endpoints": [{"path": "export"}]}, "endpoints[0].path"),
        ("api.example.com", {"endpoints": [{"path": "/a"}, {"path": "/a"}]}, "endpoints"),
    ],
)
def test_a_wrong_limit_is_refused_by_name(embedded_server, tenant, host, body, field):
    response = embedded_server.api("PUT", "tenants", tenant, "hosts", host, **body)
    assert (response.status_code, response.json()["field"]) == (400, field)
