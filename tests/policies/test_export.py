import json


def test_a_session_exported_from_the_console_replays_as_it_ran(embedded_server, tenant, tmp_path):
    server, verdicts = embedded_server, []
    for number in range(7):
        model = {"id": f"m{number}", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.25"}
        check = {"id": f"t{number}", "kind": "tool", "name": "search", "args": {"query": f"退款 {number}"}}
        verdicts += ["allow", server.step(tenant, "chat", record=[model], check=check)["verdict"]]
        if verdicts[-1] == "allow":
            server.step(tenant, "chat", record=[{"id": check["id"], "result": {"results": []}}])
    pk = server.python(f"from agents.models import Session; print(Session.objects.get(tenant__name={tenant!r}).pk)")
    exported = tmp_path / "session.jsonl"
    exported.write_bytes(server.sign_in(server.user()).get(f"/sessions/{pk}/export/").content)

    replayed = json.loads(server.run("replay", exported, "--json").stdout)
    assert (replayed["id"], replayed["steps"], replayed["first_refusal"]) == ("chat", 14, verdicts.index("skip"))
    (tmp_path / "draft.json").write_text('{"max_cost_usd": "1"}')
    replayed = json.loads(server.run("replay", exported, "--json", "--policy", tmp_path / "draft.json").stdout)
    assert (replayed["layer"], replayed["saved_usd"]) == ("L3", "0.75")
