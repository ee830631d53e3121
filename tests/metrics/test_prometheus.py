"""The manual's settings, the alert rules and the dashboard's queries, under the real Prometheus."""

import re
import shutil
import subprocess

import httpx
import pytest

from tests.support.processes import ROOT, Process, free_port, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


def promtool(*arguments, stdin=None):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def snippet(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.S)[1]


def test_each_rule_fires_on_a_bad_night_and_none_on_a_good_day():
    promtool("test", "rules", ROOT / "tests/metrics/rule_cases.yml")


def test_prometheus_scrapes_a_server_and_every_panel_has_figures(embedded_server, tenant, tmp_path):
    server, port = embedded_server, free_port()
    server.step(tenant, "chat", record=[{"id": "a", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.25"}])
    key = server.key("metrics")
    promtool("check", "metrics", stdin=server.http.get("/metrics", headers={"Authorization": f"Bearer {key}"}).text)

    (tmp_path / "brakeline.key").write_text(f"{key}\n")
    (tmp_path / "rules.yml").write_bytes(server.http.get("/static/monitoring/prometheus-rules.yml").content)
    settings = snippet("yaml").replace("127.0.0.1:8000", server.url.removeprefix("http://"))
    (tmp_path / "prometheus.yml").write_text(f"{settings}global: {{scrape_interval: 1s}}\nrule_files: [rules.yml]\n")
    panels = server.http.get("/static/monitoring/grafana-dashboard.json").json()["panels"]
    queries = [snippet("promql"), *(target["expr"] for panel in panels for target in panel["targets"])]

    def figures(query):
        query = re.sub(r"\$__\w+", "5m", query).replace("$job", "brakeline")
        answer = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}, trust_env=False)
        return answer.json()["data"]["result"]

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    prometheus = Process(["prometheus", *options], tmp_path / "log", cwd=tmp_path).start()
    try:
        wait_for(lambda: prometheus.ready_or_fail() and "Server is ready" in prometheus.log)
        for query in queries:
            wait_for(lambda query=query: figures(query), 60, query)
    finally:
        prometheus.stop()
