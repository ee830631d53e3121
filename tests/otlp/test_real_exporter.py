"""OpenTelemetry's own exporter, set up as the manual says, under real instrumentations."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.console.axe import assert_accessible
from tests.integrations.harness import OFFLINE, PRICES
from tests.otlp.spans import CHAT_USD, Exporter, chat
from tests.support.processes import ROOT, clean_env


def snippet(language, number=0):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs/otlp.md").read_text(), re.S)[number]


def shell(server, tenant, script, *arguments, **env):
    env |= {"BRAKELINE_URL": server.url, "BRAKELINE_API_KEY": server.agent_key}
    env = clean_env(PYTHONPATH=ROOT / "sdk", TENANT=tenant, **OFFLINE, **env)
    command = ["bash", "-ec", script.replace("acme", tenant), "bash", *arguments]
    done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("processor", ["batched", "one by one"])
def test_instrumented_clients_are_costed_and_each_call_counts_once(embedded_server, tenant, tmp_path, processor):
    embedded_server.manage("POST", "prices", name="traced-model", **PRICES)
    program = sys.executable, "-m", "tests.otlp.instrumented", processor
    shell(embedded_server, tenant, f'{snippet("sh")}"$@"', *program, BRAKELINE_STATE_DIR=tmp_path)
    otlp = Exporter(embedded_server, tenant)
    assert {key: otlp.totals(key) for key in ("anthropic", "openai", "openinference", "guarded")} == {
        "anthropic": (1, "0.03"),
        "openai": (3, "0.0051"),
        "openinference": (2, "0.003"),
        "guarded": (1, "0.003"),
    }
    assert len(otlp.rows()) == 7
    assert otlp.session("openai")["agent"] == "support"


def test_the_manuals_request_by_hand(embedded_server, tenant):
    assert shell(embedded_server, tenant, snippet("sh", 1)) == "{}"
    assert Exporter(embedded_server, tenant).totals("chat-81") == (1, CHAT_USD)


def test_the_console_marks_the_session_and_links_to_its_trace(new_server, tenant, open_page):
    server, call = new_server(BRAKELINE_TRACE_URL="https://jaeger.example.com/trace/{trace_id}"), chat("chat-81")
    Exporter(server, tenant).send(call)
    page = open_page(server)
    expect(page.get_by_role("row").filter(has_text="chat-81")).to_contain_text("observed only")
    page.get_by_role("link", name="chat-81").click()
    expect(page.get_by_text("Observed only", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="Kill")).to_have_count(0)
    assert_accessible(page)
    link = page.get_by_role("link", name="Open its latest trace")
    expect(link).to_have_attribute("href", f"https://jaeger.example.com/trace/{call['traceId']}")
