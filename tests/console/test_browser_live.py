"""Pages keep themselves current, in a real browser against a real server."""

import re
import subprocess
import sys
import threading
import time

import pytest
from playwright.sync_api import expect

import brakeline
from tests.console.actors import Agent, connected, listed, open_session, press, row
from tests.console.axe import assert_accessible
from tests.support.processes import clean_env, wait_for


def test_a_step_appears_without_a_reload_and_a_second_browser_sees_the_firsts_actions(server, tenant, open_page):
    agent = Agent(server, tenant)
    agent.call("chat")
    first = open_session(open_page(server, agent.fleet), "chat")
    second = connected(open_page(server, agent.fleet, role="operator"))
    first.evaluate("window.sameLoad = true")

    agent.check("chat", "slow_export", id="slow")
    expect(first.locator("#step-2")).to_contain_text("Running")
    server.step(tenant, "chat", record=[{"id": "slow", "result": "4,000 rows", "duration_ms": 1200}])
    expect(first.locator("#step-2")).to_contain_text(re.compile("4,000 rows.*1.2 s", re.S))

    press(first, "Pause")
    expect(first.locator("#order")).to_contain_text("not yet seen")
    expect(row(second, "chat")).to_contain_text("Paused")
    assert agent.check("chat")["verdict"] == "wait"
    expect(first.locator("#order")).to_contain_text("Order seen by the agent")
    press(row(second, "chat"), "Resume")
    expect(first.locator("#state")).to_have_text("Running")
    expect(first.locator("#timeline")).to_contain_text(f"{server.user('operator')} Resumed.")
    assert first.evaluate("window.sameLoad")


def test_two_clicks_on_the_fleet_page_kill_a_real_agent(server, tenant, open_page):
    ended, give_up = [], threading.Event()

    def work():
        client = brakeline.Client(url=server.url, api_key=server.agent_key)
        with client, pytest.raises(brakeline.Stopped) as stop, client.session("busy", tenant=tenant) as session:
            while not give_up.wait(0.3):
                with session.step("tool", "next_page", args={"at": time.time()}) as step:
                    step.record(result=time.time(), useful=True)
        ended.append(str(stop.value))

    Agent(server, tenant).call("busy")
    page = open_page(server, Agent(server, tenant).fleet)
    thread = threading.Thread(target=work)
    thread.start()
    try:
        expect(row(page, "busy")).to_contain_text("next_page")
        press(row(page, "busy"), "Kill")
        expect(page.locator("#dialog")).to_contain_text("Kill busy?")
        assert thread.is_alive()
        press(page.locator("#dialog"), "Kill")
        wait_for(lambda: ended)
    finally:
        give_up.set()
        thread.join()
    assert "killed" in ended[0]
    expect(row(page, "busy")).to_contain_text("seen by the agent")


def test_a_runaway_rises_to_the_top_and_into_the_title_but_never_under_the_pointer(embedded_server, agent, open_page):
    for key in ("first", "second", "third"):
        agent.call(key)
    page = connected(open_page(embedded_server, tenants=[agent.tenant]))
    elsewhere = connected(open_page(embedded_server, "/audit/", tenants=[agent.tenant]))
    expect(page).to_have_title("Fleet · Brakeline")
    row(page, "first").hover()
    place = row(page, "first").bounding_box()

    agent.search_in_vain("second")
    expect(elsewhere).to_have_title("(1) Audit log · Brakeline")
    expect(page).to_have_title("(1) Fleet · Brakeline")
    expect(row(page, "second")).to_contain_text("search_kb: 4 calls in a row without progress")
    expect(page.locator(".held-note")).to_be_visible()
    assert row(page, "first").bounding_box() == place

    page.mouse.move(0, 0)
    expect(listed(page)).to_have_text(["second", "third", "first"])
    press(row(page, "second"), "Kill")
    expect(page.locator("#dialog")).to_contain_text("search_kb, 4 calls, new arguments, always empty")


def test_an_empty_console_connects_its_first_agent_and_later_outlives_a_restart(new_server, open_page):
    server = new_server()
    page = connected(open_page(server))
    expect(page.locator("h1")).to_have_text("Connect your first agent")
    press(page, "Make an agent key")
    expect(page.locator("#key")).to_contain_text("bl_")
    assert_accessible(page)
    _, exports, example = page.locator("pre").all_inner_texts()
    variables = dict(line.removeprefix("export ").split("=") for line in exports.splitlines())
    environment = clean_env(**variables, PYTHONPATH=server.env["PYTHONPATH"], HOME=server.folder)
    subprocess.run([sys.executable, "-c", example], env=environment, check=True)
    page.get_by_role("link", name="Open the session").click()
    expect(connected(page).locator("#timeline")).to_contain_text("Refunds take five days.")

    page.evaluate("window.sameLoad = true")
    server.kill()
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(True)
    server.start()
    Agent(server, "my-team").call("hello", "while_away")
    page.context.set_offline(False)
    expect(page.locator("#timeline")).to_contain_text("while_away")
    expect(page.locator("#offline")).to_be_hidden()
    assert page.evaluate("window.sameLoad")


def test_a_disabled_user_loses_the_page(embedded_server, agent, open_page):
    agent.call("chat")
    page = connected(open_page(embedded_server, role="viewer", tenants=[agent.tenant]))
    name = embedded_server.user("viewer", [agent.tenant])
    embedded_server.python(
        f"from console.accounts.models import User; User.objects.filter(username={name!r}).update(is_active=False)"
    )
    page.wait_for_url("**/sign-in/**")


def test_a_socket_gives_only_what_its_user_may_see(embedded_server, agent, open_page):
    agent.call("private", args={"card": "a-payload"})
    pk = open_session(open_page(embedded_server, agent.fleet), "private").url.split("/")[-2]
    listen = """address => new Promise(done => {
        const socket = new WebSocket(`ws://${location.host}/live/?region=${encodeURIComponent(address)}`);
        socket.onmessage = ({data}) => JSON.parse(data).address && done(data);
        socket.onclose = () => done("refused");
    })"""
    timeline = f"session-timeline?session={pk}"
    assert "a-payload" in open_page(embedded_server, "/orders/").evaluate(listen, timeline)
    finance = open_page(embedded_server, "/orders/", role="finance").evaluate(listen, timeline)
    assert "lookup" in finance and "a-payload" not in finance
    stranger = open_page(embedded_server, "/orders/", tenants=["someone-else"])
    assert "no longer available" in stranger.evaluate(listen, timeline)
    assert "private" not in stranger.evaluate(listen, "fleet-sessions?")
    assert stranger.evaluate(listen, "unknown?") == "refused"
