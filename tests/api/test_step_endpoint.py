"""The step endpoint's contract, on a real server."""

import json

import pytest

from brakeline.wire import MAX_BODY_BYTES

TOOL = {"id": "a", "kind": "tool", "name": "search"}


def post_raw(server, content, key=None):
    headers = {"Authorization": f"Bearer {key or server.agent_key}"}
    return server.http.post("/api/v1/steps", content=content, headers=headers)


def test_a_step_is_one_record_and_one_check(server, tenant):
    server.step(tenant, "chat", check=TOOL)
    estimate = {"input_tokens": 1200, "max_output_tokens": 500, "can_clamp": True}
    reply = server.step(
        tenant,
        "chat",
        agent="support-bot",
        parent=None,
        turn=2,
        labels={"version": "1.4"},
        record=[{"id": "a", "result": '{"results": [1]}', "error": False, "status": 200, "duration_ms": 120}],
        check={"id": "b", "kind": "llm", "name": "gpt-4o", "provider": "openai", "digest": "9f", "estimate": estimate},
    )
    assert reply == {
        "verdict": "allow",
        "layer": None,
        "rule": None,
        "state": "running",
        "message": None,
        "retry_after_ms": None,
        "max_output_tokens": None,
        "remaining": {"steps": 498, "tokens": 1_998_300, "session_usd": "4.992", "tenant_usd": "19.992"},
        "closing_message": None,
        "host": None,
    }
    assert server.step(tenant, "chat")["verdict"] is None


def test_keys_are_checked_for_existence_role_and_tenant(embedded_server, tenant):
    server, body = embedded_server, {"tenant": tenant, "session": "s"}
    assert server.http.post("/api/v1/steps", json=body).status_code == 401
    assert server.post_steps(body, "bl_wrong").headers["WWW-Authenticate"] == "Bearer"
    assert server.post_steps(body, server.admin_key).status_code == 403
    bound = server.key("agent", tenant)
    assert server.post_steps({"session": "s"}, bound).status_code == 200
    assert server.post_steps(body | {"tenant": "other"}, bound).status_code == 403
    assert server.http.get("/api/v1/steps").status_code == 405


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"tenant": None}, "tenant"),
        ({"session": ""}, "session"),
        ({"session": "x" * 201}, "session"),
        ({"records": []}, "records"),
        ({"check": {"id": "a", "kind": "model", "name": "x"}}, "check.kind"),
        ({"check": {"id": "a", "kind": "llm"}}, "check.name"),
        ({"check": TOOL | {"estimate": {"cost_usd": "-1"}}}, "check.estimate.cost_usd"),
        ({"record": [TOOL | {"cost_usd": "NaN"}]}, "record[0].cost_usd"),
        ({"record": [TOOL | {"cost_usd": "1e400"}]}, "record[0].cost_usd"),
        ({"record": [TOOL | {"usage": {"input_tokens": -1}}]}, "record[0].usage.input_tokens"),
        ({"record": [TOOL | {"usage": {"prompt_tokens": 1}}]}, "record[0].usage.prompt_tokens"),
        ({"record": [TOOL | {"usage": {"input_tokens": 1, "cache_read_tokens": 2}}]}, "record[0].usage.input_tokens"),
        ({"record": [TOOL | {"occurred_at": "2027-01-01T00:00:00"}]}, "record[0].occurred_at"),
    ],
)
def test_bad_input_gets_a_problem_document_that_names_the_field(embedded_server, tenant, change, field):
    response = embedded_server.post_steps({"tenant": tenant, "session": "s"} | change)
    assert (response.status_code, response.headers["Content-Type"]) == (400, "application/problem+json")
    assert (response.json()["status"], response.json()["field"]) == (400, field)


def test_an_array_is_decided_in_order_with_problems_in_place(server, tenant):
    base = {"tenant": tenant, "session": "s"}
    record = {"record": [{"id": "a", "cost_usd": 0.1}]}
    response = server.post_steps([base | {"check": TOOL}, {"tenant": tenant}, 7, base | record, base | {"check": TOOL}])
    first, missing, number, recorded, reused = response.json()
    assert (response.status_code, first["verdict"], missing["field"], number["status"]) == (
        200,
        "allow",
        "session",
        400,
    )
    assert (recorded["remaining"]["session_usd"], reused["status"]) == ("4.90", 409)
    assert server.post_steps([]).json() == []


def test_limits_of_size_and_nesting(embedded_server, tenant):
    server, base = embedded_server, {"tenant": tenant, "session": "s"}

    def nested(levels):
        return json.dumps(base | {"check": TOOL | {"args": "@"}}).replace('"@"', "[" * levels + "]" * levels)

    assert post_raw(server, nested(98)).status_code == 200
    assert post_raw(server, nested(99)).status_code == 400
    assert post_raw(server, "[" * 1_000_000).status_code == 400
    assert server.post_steps(base | {"check": TOOL | {"id": "b", "args": '\\"' + "[" * 500}}).status_code == 200
    assert server.post_steps([base] * 1000).status_code == 200
    assert server.post_steps([base] * 1001).status_code == 413
    assert server.post_steps(base | {"record": [TOOL] * 1001}).status_code == 413
    assert post_raw(server, b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert post_raw(server, iter([b" " * MAX_BODY_BYTES, b"{}"])).status_code == 413
    assert post_raw(server, b"{not json").status_code == 400


def test_text_that_a_database_dislikes_is_replaced_and_booked(server, tenant):
    records = [{"id": f"r{number}", "kind": "tool", "name": "t", "cost_usd": "0.01"} for number in range(100)]
    records[40] |= {"name": "t\0", "args": {"k\0": "v\0"}, "result": "half \ud83d, whole \U0001f600, text \\u0000"}
    body = json.dumps({"tenant": tenant, "session": "s\0", "record": records}).encode().replace(b"half", b"\xff")
    assert post_raw(server, body).status_code == 200
    session = server.session(tenant, "s\ufffd")
    assert (session["steps"], session["spent_usd"]) == (100, "1.00")
