from playwright.sync_api import expect

from tests.console.axe import assert_accessible
from tests.support.server import unique


def run_sessions(server, tenant, agent, lengths):
    for number, calls in enumerate(lengths):
        where = {"tenant": tenant, "session": f"chat-{number}", "agent": agent}
        items = []
        for step in range(calls):
            items.append(where | {"check": {"id": f"s{step}", "kind": "llm", "name": "gpt-4o"}})
            items.append(where | {"record": [{"id": f"s{step}", "cost_usd": "0.05"}]})
        assert server.post_steps([*items, where | {"finish": True}]).is_success


def test_an_operator_edits_tries_saves_and_restores_a_policy(embedded_server, open_page, tenant):
    server, agent = embedded_server, unique("bot")
    run_sessions(server, tenant, agent, [2] * 20 + [30])
    page = open_page(server, "/policies/", role="operator")
    assert_accessible(page)
    page.get_by_label("Agent’s name").fill(agent)
    page.get_by_role("button", name="New policy").click()

    page.get_by_label("Preset").select_option("support")
    expect(page.get_by_label("Tokens", exact=True)).to_have_attribute("placeholder", "50,000")
    for place, tool in enumerate(["dropped", "pay"], 1):
        rule = page.get_by_role("group", name=f"Tool rule {place}")
        rule.get_by_label("Tool", exact=True).fill(tool)
        rule.get_by_label("Treat as").select_option("write")
        page.get_by_role("button", name="Add another tool").click()
        expect(page.get_by_role("group", name=f"Tool rule {place + 1}")).to_be_visible()
    page.get_by_role("button", name="Remove this rule").first.click()
    expect(page.get_by_label("Tool", exact=True).first).to_have_value("pay")

    page.get_by_role("button", name="Put in the draft and try").click()
    expect(page.locator("#trial")).to_contain_text("26 calls, $1.30 saved")
    assert_accessible(page)
    page.get_by_role("link", name="step 5").click()
    expect(page.locator("h1")).to_contain_text("5")
    page.go_back()
    assert server.manage("GET", "policies", agent)["preset"] is None

    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toasts")).to_contain_text("Saved as version 1")
    saved = server.manage("GET", "policies", agent)
    assert (saved["preset"], saved["max_cost_usd"], saved["tools"]) == ("support", "0.20", {"pay": {"role": "write"}})

    server.manage("PUT", "policies", agent, max_steps=3)
    page.get_by_role("link", name="History").click()
    assert_accessible(page)
    page.get_by_role("button", name="Restore version 1").click()
    page.locator("#confirm").get_by_role("button", name="Restore").click()
    expect(page.locator("#toasts")).to_contain_text("Version 1 applies again")
    assert server.manage("GET", "policies", agent) == saved


def test_a_tenants_operator_overrides_a_policy_that_they_cannot_change(embedded_server, open_page, tenant):
    server, agent = embedded_server, unique("bot")
    page = open_page(server, f"/policies/edit/?agent={agent}", role="operator", tenants=[tenant])
    expect(page.get_by_label("Steps", exact=True)).to_be_disabled()
    page.get_by_role("link", name="Tenant overrides").click()
    page.get_by_label("Tenant", exact=True).fill(tenant)
    page.get_by_role("button", name="Add an override").click()
    page.get_by_label("Steps", exact=True).fill("40")
    expect(page.locator(".origin.own:visible")).to_have_text(["Override"])
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toasts")).to_contain_text("Saved")
    assert server.manage("GET", "tenants", tenant, "policies", agent) == {"max_steps": 40}

    page.goto(f"/policies/overrides/?agent={agent}")
    assert_accessible(page)
    page.get_by_role("button", name="Remove override").click()
    page.locator("#confirm").get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No overrides")).to_be_visible()
    assert server.manage("GET", "tenants", tenant, "policies", agent) == {}
