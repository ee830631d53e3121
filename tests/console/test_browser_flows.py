"""What someone on call does, in a real browser."""

import json
import re
from datetime import datetime
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.console.actors import Agent, connected, listed, open_session, press, row
from tests.console.axe import assert_accessible
from tests.support.server import unique

MARKUP = "<img src=x id=injected>\"'><b id=injected>{{7*7}}"


def test_understanding_a_runaway_from_diagnosis_to_step_to_export(embedded_server, agent, open_page):
    agent.call("chat", "lookup_order")
    agent.search_in_vain("chat", 6)
    agent.call("helper", parent="chat")
    page = open_session(open_page(embedded_server, agent.fleet, timezone_id="Asia/Kolkata"), "chat")
    expect(page.locator("#diagnosis h2")).to_have_text("search_kb, 5 calls, new arguments, always empty")
    expect(page.locator("#family a")).to_have_text(["chat", "helper"])
    expect(page.locator("#step-13")).to_contain_text("L1 skip")
    shown = page.locator("#step-13 time")
    local = datetime.fromisoformat(shown.get_attribute("datetime")).astimezone(ZoneInfo("Asia/Kolkata"))
    expect(shown).to_have_text(f"{local:%H:%M:%S}")

    page.locator("[data-fold]").click()
    expect(page.locator(".inside tr")).to_have_count(11)
    page.mouse.move(0, 0)
    agent.check("chat", "gpt-4o", "llm")
    expect(page.locator("#step-14")).to_contain_text("held")
    expect(page.locator(".layers")).to_contain_text("held")
    page.locator(".inside").get_by_role("link", name="search_kb").first.click()
    expect(page.locator("#dialog")).to_contain_text("退款 4")
    page.get_by_role("link", name="Link to this step").click()
    expect(page.locator("h1")).to_have_text("Step 11: search_kb")

    page.go_back()
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    replayed = embedded_server.run("replay", download.value.path(), "--json").stdout
    assert len(json.loads(download.value.path().read_text())["steps"]) == 14
    assert '"L1"' in replayed
    page.locator("#heatmap a.heat-2").first.click()
    expect(page.locator(".page-head")).to_contain_text("Calls to search_kb only")


def test_capping_raising_noting_and_wrapping_up_all_reach_the_agent_and_the_audit_log(
    embedded_server, agent, open_page
):
    agent.call("chat", "gpt-4o", "llm", record={"cost_usd": "0.40"})
    page = open_session(open_page(embedded_server, agent.fleet), "chat")
    dialog = page.locator("#dialog")

    press(page, "Limits")
    dialog.get_by_label("Spend").fill("1.200")
    press(dialog, "Set limits")
    expect(dialog).to_contain_text("could mean 1200 or 1.20")
    assert_accessible(page)
    dialog.get_by_label("Spend").fill(" 0,25 ")
    dialog.get_by_label("Reason").fill("Too dear")
    press(dialog, "Set limits")
    expect(page.locator("#state")).to_have_text("Stopped")

    press(page, "Raise limit and resume")
    expect(dialog.get_by_label("Spend")).to_have_value("0.50")
    dialog.get_by_label("Spend").fill("$1,200")
    press(dialog, "Raise and resume")
    expect(page.locator(".layers")).to_contain_text("of $1,200.00")
    expect(page.locator("#state")).to_have_text("Running")

    press(page, "Note")
    dialog.get_by_label("Note for the model").fill("Use the billing tool.")
    press(dialog, "Send note")
    expect(page.locator("#toasts")).to_contain_text("goes with the next verdict")
    assert "Use the billing tool." in agent.think("chat")["message"]

    press(page, "Wrap up")
    press(dialog, "Wrap up")
    expect(page.locator(".page-head")).to_contain_text("Wrapping up")
    assert agent.check("chat")["verdict"] == "skip"

    page.locator(".card").get_by_role("link", name="Audit").click()
    entry = page.locator("tr", has_text="Too dear")
    expect(entry).to_contain_text(re.compile(rf"{embedded_server.user()}.*session.cap.*5.00 → 0.25", re.S))


def test_filtering_selecting_and_acting_in_bulk_by_keyboard(embedded_server, agent, open_page):
    for key in ("keep", "batch-1", "batch-2"):
        agent.call(key)
    page = open_page(embedded_server, agent.fleet)
    page.keyboard.press("/")
    page.keyboard.type("batch\n")
    page.wait_for_url(f"**/?q=batch&tenant={agent.tenant}")
    expect(listed(connected(page))).to_have_text(["batch-2", "batch-1"])
    page.keyboard.type("jxjx")
    expect(page.locator("#bulk")).to_contain_text("2 selected")
    agent.call("batch-1", "later_call")
    expect(row(page, "batch-1")).to_contain_text("later_call")

    page.locator("#bulk").get_by_role("button", name="Pause").press("Enter")
    expect(page.locator("#dialog").get_by_label("Reason")).to_be_focused()
    page.keyboard.type("Upstream is down\n")
    expect(page.locator("#toasts")).to_contain_text("Paused 2 sessions.")
    expect(page.locator("#bulk")).to_be_hidden()
    assert [agent.state(key) for key in ("keep", "batch-1", "batch-2")] == ["running", "paused", "paused"]

    page.get_by_label("Select all").check()
    press(page.locator("#bulk"), "Kill")
    press(page.locator("#dialog"), "Kill")
    expect(page.locator("#toasts")).to_contain_text("Killed 2 sessions.")
    page.get_by_label("State").select_option("running")
    expect(page.locator("main")).to_contain_text("No sessions match")


def test_the_keyboard_stays_with_a_session_that_it_paused(embedded_server, agent, open_page):
    for key in ("older", "wanted", "newer"):
        agent.call(key)
    page = connected(open_page(embedded_server, agent.fleet))
    row(page, "wanted").get_by_role("button", name="Pause").press("Enter")
    expect(listed(page)).to_have_text(["wanted", "newer", "older"])
    expect(row(page, "wanted").get_by_role("link")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#dialog").get_by_label("Reason")).to_be_focused()
    page.keyboard.press("Enter")
    expect(row(page, "wanted")).to_contain_text("Killed")
    assert [agent.state(key) for key in ("older", "wanted", "newer")] == ["running", "killed", "running"]


def test_the_fleets_columns_fill_a_laptops_screen(embedded_server, agent, open_page, tmp_path):
    embedded_server.step(
        agent.tenant, "chat", record=[{"id": "a", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.01"}]
    )
    page = open_page(embedded_server, "/", tenants=[agent.tenant], viewport={"width": 1280, "height": 720})
    page.screenshot(path=tmp_path / "fleet.png")
    spare = "(row => row.closest('table').getBoundingClientRect().right - row.getBoundingClientRect().right)"
    assert page.evaluate(f"{spare}(document.querySelector('.sessions td.acts'))") < 2


def test_a_dialog_acts_when_it_is_sent_the_moment_it_opens(embedded_server, agent, open_page):
    agent.call("hasty")
    page = connected(open_page(embedded_server, agent.fleet))
    page.get_by_label("Select all").check()
    page.evaluate("""() => document.getElementById("dialog").addEventListener(
        "focusin", ({ target }) => queueMicrotask(() => target.form.requestSubmit()), { once: true })""")
    press(page.locator("#bulk"), "Pause")
    expect(page.locator("#toasts")).to_contain_text("Paused")
    assert agent.state("hasty") == "paused"


def test_a_standing_order_holds_back_a_release_until_it_is_lifted(embedded_server, agent, open_page):
    bad = {"release": unique("bad")}
    agent.call("early", labels=bad)
    page = open_page(embedded_server, "/orders/")
    colleague = connected(open_page(embedded_server, "/orders/", role="viewer")).locator("tr", has_text=bad["release"])
    dialog = page.locator("#dialog")
    press(page, "Place an order")
    dialog.get_by_label("Label").fill(f"release={bad['release']}")
    assert_accessible(page)
    press(dialog, "Review")
    expect(dialog).to_contain_text("1 live session now")
    press(dialog, "Place order")
    expect(page.locator(".banner", has_text="standing order")).to_contain_text(bad["release"])

    expect(colleague).to_contain_text("Sent to 1 live session, seen by 0")
    assert agent.check("later", labels=bad)["verdict"] == "wait"
    expect(colleague).to_contain_text("Sent to 2 live sessions, seen by 1")
    assert agent.check("other", labels={"release": "good"})["verdict"] == "allow"
    press(page.locator("tr", has_text=bad["release"]), "Lift")
    dialog.get_by_label("Reason").fill("Rolled back")
    press(dialog, "Lift order")
    expect(colleague).to_contain_text("Lifted")
    assert agent.check("later")["verdict"] == "allow"
    page.goto("/audit/?q=rolled+back")
    expect(page.locator("tbody")).to_contain_text("order.lift")


def test_markup_in_every_field_that_an_agent_controls_stays_text(embedded_server, open_page):
    agent = Agent(embedded_server, unique() + MARKUP)
    names = {"agent": MARKUP, "labels": {MARKUP: MARKUP}, "parent": f"parent{MARKUP}"}
    agent.call(MARKUP, MARKUP, "llm", **names)
    fleet = connected(open_page(embedded_server, agent.fleet))
    page = open_session(open_page(embedded_server, agent.fleet), MARKUP)
    for number in range(6):
        check = {"id": f"{number}{MARKUP}", "kind": "tool", "name": MARKUP, "args": {MARKUP: number}}
        check |= {"provider": MARKUP, "path": MARKUP, "trace_id": MARKUP, "digest": f"{number}{MARKUP}"}
        if embedded_server.step(agent.tenant, MARKUP, check=check)["verdict"] == "allow":
            embedded_server.step(agent.tenant, MARKUP, record=[{"id": check["id"], "result": MARKUP, "error": True}])

    def assert_text(shown, where="main"):
        expect(shown.locator(where)).to_contain_text(MARKUP)
        assert not shown.locator("#injected").count(), shown.url

    assert_text(fleet, ".flagged .why")
    assert_text(page, "#heatmap")
    assert_text(page, "#diagnosis h2")
    page.locator("[data-fold]").click()
    assert_text(page, ".inside")
    page.locator(".inside a.name").first.click()
    assert_text(page, "#dialog")
    page.keyboard.press("Escape")
    press(page, "Kill")
    assert_text(page, "#dialog")
    press(page.locator("#dialog"), "Kill")
    assert_text(page, "#toasts")
    bound = open_page(embedded_server, page.url + "steps/2/", tenants=[agent.tenant])
    assert_text(bound)
    for path in (page.url + "steps/", "/", "/agents/", "/repeats/", "/audit/"):
        bound.goto(path)
        assert_text(bound)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 1440), ("light", 375)])
def test_every_page_is_accessible_and_fits_the_screen(embedded_server, agent, open_page, scheme, width):
    agent.call("helper", parent="chat", labels={"version": "1.4"})
    agent.search_in_vain("chat", 8)
    agent.search_in_vain("other")
    agent.check("other", "gpt-4o", "llm")
    page = open_page(embedded_server, agent.fleet, color_scheme=scheme, viewport={"width": width, "height": 800})

    def inspect():
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    row(page, "other").get_by_role("checkbox").check()
    inspect()
    session = open_session(page, "chat").url
    page.locator("[data-fold]").click()
    page.wait_for_selector(".inside tr")
    inspect()
    for path in (f"{session}steps/", f"{session}steps/2/", "/repeats/", "/agents/", "/orders/", "/audit/", "/connect/"):
        page.goto(path)
        inspect()


def test_a_viewer_sees_the_controls_but_cannot_use_them_and_keeps_a_chosen_theme(embedded_server, agent, open_page):
    agent.call("chat")
    page = open_session(open_page(embedded_server, agent.fleet, role="viewer", color_scheme="light"), "chat")
    expect(page.get_by_role("button", name="Kill")).to_be_disabled()
    expect(page.get_by_role("link", name="Audit log")).to_have_count(0)
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_on_a_phone_the_runaway_is_on_the_first_screen_and_two_taps_kill_it(embedded_server, agent, open_page):
    agent.search_in_vain("support-chat-0081")
    agent.call("healthy")
    page = open_page(embedded_server, tenants=[agent.tenant], viewport={"width": 375, "height": 667}, has_touch=True)
    runaway = row(page, "support-chat-0081")
    assert runaway.get_by_role("link").evaluate("name => name.scrollWidth <= name.clientWidth")
    expect(runaway).to_be_in_viewport(ratio=0.99)
    runaway.get_by_role("button", name="Kill").tap()
    page.locator("#dialog").get_by_role("button", name="Kill").tap()
    expect(runaway).to_contain_text("Killed")
    assert agent.check("support-chat-0081")["verdict"] == "stop"
    for path in ("/audit/", "/agents/"):
        page.goto(urljoin(page.url, path))
        assert page.locator("main .scroll").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_the_fleets_heatmap_leads_to_sessions_whose_order_is_kept_in_the_address(embedded_server, agent, open_page):
    for session, usd in (("dear", "0.30"), ("cheap", "0.10")):
        agent.call(session, "gpt-4o", "llm", record={"cost_usd": usd})
    page = connected(open_page(embedded_server, "/repeats/", tenants=[agent.tenant]))
    agent.search_in_vain("stuck")
    page.get_by_role("link", name=re.compile("^search_kb: .* without progress")).last.click()
    expect(listed(page).first).to_have_text("stuck")
    page.get_by_role("link", name="Clear").click()
    page.locator("thead").get_by_role("link", name="Spent").click()
    page.wait_for_url("**/?sort=-spent")
    expect(listed(page)).to_have_text(["stuck", "dear", "cheap"])


def test_a_page_offers_no_control_before_its_scripts_have_run(embedded_server, open_page):
    page, held = open_page(embedded_server, "/audit/"), []
    page.route("**/js/console.js", lambda route: held.append(route))
    with page.expect_request("**/js/console.js"):
        page.goto(f"{embedded_server.url}/policies/", wait_until="commit")
    name = page.get_by_label("Agent’s name")
    expect(name).to_be_attached()
    expect(name).to_be_hidden()
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(name).to_be_visible()
