from tests.loops.agent import NOTHING


def test_an_agent_that_ignores_every_skip_is_stopped_across_restarts(own_server, tenant):
    def ask(number, kind, name, **fields):
        return own_server.step(tenant, "chat", check={"id": f"{kind}{number}", "kind": kind, "name": name, **fields})

    def search(number):
        assert ask(number, "llm", "gpt-4o")["verdict"] == "allow"
        own_server.step(tenant, "chat", record=[{"id": f"llm{number}", "cost_usd": "0.01"}])
        verdict = ask(number, "tool", "search", args={"query": number})["verdict"]
        if verdict == "allow":
            own_server.step(tenant, "chat", record=[{"id": f"tool{number}", "result": NOTHING}])
        return verdict

    def crash():
        own_server.kill()
        own_server.start()

    assert [search(number) for number in range(7)] == ["allow"] * 5 + ["skip"] * 2
    crash()
    assert search(7) == "stop"
    crash()
    reply = ask(8, "llm", "gpt-4o")
    assert (reply["verdict"], reply["layer"], reply["state"]) == ("stop", "L1", "stopped")
