"""Runs the snippets of docs/hosts.md."""

import re
import subprocess

import httpx
import pytest

from tests.hosts.api import page
from tests.hosts.services import KINDS
from tests.support.processes import ROOT


@pytest.fixture
def snippets(embedded_server, tenant, api, tmp_path, monkeypatch):
    monkeypatch.setenv("BRAKELINE_URL", embedded_server.url)
    monkeypatch.setenv("BRAKELINE_API_KEY", embedded_server.key("agent"))
    monkeypatch.setenv("BRAKELINE_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("ADMIN_KEY", embedded_server.admin_key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    text = (ROOT / "docs/hosts.md").read_text().replace("acme", tenant).replace("https://stats.example.org", api.url)
    return lambda language: re.findall(f"```{language}\n(.*?)```", text, re.S)


def test_the_snippets_do_what_the_manual_says(snippets, embedded_server, tenant, capsys):
    for script in snippets("sh"):
        subprocess.run(["bash", "-ec", script], check=True, capture_output=True)
    assert embedded_server.manage("GET", "tenants", tenant, "hosts", "stats.example.org")["per_day"] == 5000

    calling, defending = snippets("python")
    exec(calling, {})
    assert capsys.readouterr().out.strip() == page(1)
    assert embedded_server.session(tenant, "collect-7")["steps"] == 2

    apps = {f"{kind}_app": app for kind, (app, _, _) in KINDS.items()}
    exec(defending.replace('")', '", timeout_s=30)'), apps)
    for kind, (_, _, serving) in KINDS.items():
        with serving(apps[f"{kind}_app"]) as url:
            assert f"RateLimit-Policy: {httpx.get(url).headers['RateLimit-Policy']}\n" in snippets("http")[0]
