import re

from playwright.sync_api import expect

from tests.support.server import PASSWORD, unique


def test_an_admin_invites_a_colleague_who_makes_and_revokes_a_key(embedded_server, open_page, tenant):
    embedded_server.manage("PUT", "tenants", tenant)
    admin = open_page(embedded_server, "/people/")
    admin.get_by_label("Name").fill(unique("colleague"))
    admin.get_by_label("Role", exact=True).select_option("admin")
    admin.get_by_label("Tenants").fill(tenant)
    admin.get_by_role("button", name="Make a sign-in link").click()
    link = admin.get_by_text("/welcome/").text_content()

    colleague = open_page(embedded_server, link, role=None)
    colleague.get_by_label("Password").fill(PASSWORD)
    colleague.get_by_role("button", name="Save and sign in").click()
    colleague.get_by_role("link", name="API keys").click()
    colleague.get_by_label("Name").fill("support-bot")
    colleague.get_by_role("button", name="Make the key").click()
    key = colleague.get_by_text(re.compile("^bl_")).text_content()
    assert embedded_server.post_steps({"session": "s"}, key).status_code == 200

    colleague.get_by_role("link", name="Done").click()
    colleague.get_by_role("button", name="Revoke").click()
    colleague.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(colleague.get_by_text("Revoked", exact=True)).to_be_visible()
    assert embedded_server.post_steps({"session": "s"}, key).status_code == 401


def test_a_phone_shows_who_is_active_without_scrolling_sideways(embedded_server, open_page):
    page = open_page(embedded_server, "/people/")
    page.set_viewport_size({"width": 390, "height": 800})
    state = page.get_by_role("region", name="People").locator(".badge").first.bounding_box()
    assert state["x"] + state["width"] <= 390
