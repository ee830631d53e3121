import pytest
from playwright.sync_api import expect

from tests.console.axe import assert_accessible
from tests.support.processes import wait_for
from tests.watch.test_end_to_end import fail


@pytest.fixture
def look(tmp_path):
    """Checks a page in light, dark and on a phone, and leaves screenshots in the test's folder."""

    def at(page, name):
        for view, scheme, width in (("dark", "dark", 1280), ("phone", "light", 390), ("light", "light", 1280)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 760})
            page.screenshot(path=tmp_path / f"{name}-{view}.png", animations="disabled")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert_accessible(page)

    return at


def test_an_admin_sets_up_a_webhook_and_handles_the_alerts_that_arrive(embedded_server, tenant, hook, open_page, look):
    server = embedded_server
    server.manage("PUT", "tenants", tenant, daily_cap_usd="4")
    page = open_page(server, "/destinations/new/")
    page.get_by_label("Name").fill("On-call")
    page.get_by_label("Kind").select_option("webhook")
    page.get_by_label("Address").fill(hook.url)
    page.get_by_label("Tenants").fill(tenant)
    look(page, "form")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("whsec_")).to_be_visible()
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("On-call took the test message.")).to_be_visible()

    page.goto(f"/alerts/?tenant={tenant}")
    expect(page.get_by_text("No open alert matches")).to_be_visible()
    fail(server, tenant, "chat-81")
    server.step(tenant, "night-" * 20, record=[{"id": "s1", "kind": "llm", "name": "gpt-4o", "cost_usd": "4.20"}])
    rows = page.locator(".alerts > li")
    expect(rows).to_have_count(3)
    expect(rows.first).to_contain_text("daily cap is reached")
    rows.filter(has_text="keeps failing").get_by_role("button", name="Mute").click()
    page.get_by_role("dialog").get_by_role("button", name="Mute").click()
    expect(page.get_by_role("button", name="Unmute")).to_be_visible()
    look(page, "alerts")

    rows.filter(has_text="keeps failing").get_by_role("button", name="Acknowledge").click()
    expect(rows).to_have_count(2)
    page.get_by_role("button", name="Resolve 2").click()
    page.get_by_role("dialog").get_by_role("button", name="Resolve").click()
    expect(rows).to_have_count(0)
    wait_for(lambda: hook.alerts("failures"))
    page.get_by_role("link", name="Acknowledged").click()
    page.get_by_role("link", name="Session chat-81 keeps failing").click()
    expect(page.get_by_role("cell", name="On-call")).to_be_visible()
    look(page, "alert")
    page.get_by_role("link", name="chat-81", exact=True).click()
    expect(page.locator("#timeline")).to_contain_text("Session chat-81 keeps failing.")
    (over,) = wait_for(lambda: [each for each in hook.received if each.json["type"] == "resolved"][:1])
    page.goto(f"/alerts/{over.json['alert_ids'][0]}/")
    expect(page.get_by_role("columnheader", name="Resolution")).to_be_visible()
    look(page, "resolved")
    page.goto("/destinations/")
    look(page, "destinations")


def test_an_operator_gives_a_tenant_an_earlier_cap_alert(embedded_server, tenant, open_page, look):
    embedded_server.manage("PUT", "tenants", tenant, daily_cap_usd="4")
    page = open_page(embedded_server, "/policies/", role="operator")
    look(page, "policies")
    page.get_by_role("link", name="Cap and host alerts").click()
    look(page, "installation")
    page.get_by_label("Tenant", exact=True).fill(tenant)
    page.get_by_role("button", name="Open", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(tenant)
    page.get_by_role("group", name="Spending cap nearly used").get_by_label("Percent").fill("50")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The rules are saved.")).to_be_visible()
    look(page, "tenant")
    embedded_server.step(tenant, "s", record=[{"id": "s1", "kind": "llm", "name": "gpt-4o", "cost_usd": "2"}])
    page.goto(f"/alerts/?tenant={tenant}")
    expect(page.get_by_text("daily cap is 50% used")).to_be_visible()
