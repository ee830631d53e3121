import re

import pytest

from tests.support.processes import wait_for


def test_probes_answer_whatever_the_host_name(server):
    for path in ("/healthz", "/livez"):
        assert server.http.get(path, headers={"Host": "10.1.2.3:8000"}).text == "ok\n"


def test_a_step_is_allowed_and_counted(server, tenant):
    reply = server.step(tenant, "chat", url=server.second_url, check={"id": "s1", "kind": "tool", "name": "search"})
    assert reply["verdict"] == "allow"
    assert server.session(tenant, "chat")["steps"] == 1


def test_pages_forbid_inline_code_and_their_files_are_served(embedded_server):
    page = embedded_server.http.get("/sign-in/")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self';")
    files = re.findall(r'"(/static/[^"]+)"', page.text)
    assert any("htmx" in path for path in files)
    assert {embedded_server.http.get(path).status_code for path in files} == {200}


def test_an_unknown_host_name_is_refused_with_the_fix(embedded_server):
    response = embedded_server.http.get("/sign-in/", headers={"Host": "rebound.example"})
    assert response.status_code == 400
    assert "BRAKELINE_PUBLIC_URL" in response.text


@pytest.mark.parametrize("process", ["web", "worker", "beat"])
@pytest.mark.parametrize("database", ["postgres"])
def test_each_process_reports_its_health(server, process):
    wait_for(lambda: server.run("probe", process, check=False).returncode == 0)
