import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from agents import keys
from agents.models import Backlog
from ledger import clock
from ledger.spend import summaries
from tests.support.processes import ROOT, wait_for


def series(response):
    """Each value by its name and its labels' values."""
    assert response.status_code == 200, response.text
    samples = (sample for family in text_string_to_metric_families(response.text) for sample in family.samples)
    return {(each.name.removeprefix("brakeline_"), *each.labels.values()): each.value for each in samples}


@pytest.fixture
def scrape(client, gate):
    gate.now_ms = clock.now_ms()
    headers = {"Authorization": f"Bearer {keys.create_key('metrics')}"}
    return lambda: client.get("/metrics", headers=headers)


def test_spend_is_the_ledgers_before_and_after_it_is_folded(gate, scrape):
    usage = {"input_tokens": 1000, "cache_read_tokens": 400, "output_tokens": 50}
    gate.send(record=[{"id": "a", "kind": "llm", "name": "gpt-4o", "usage": usage, "cost_usd": "0.25"}])
    gate.check(usd="0.60", session="child", parent="s")
    before = series(scrape())
    assert before["spent_usd", "reported"] == before["model_spent_today_usd", "gpt-4o"] == 0.25
    assert [before["tokens", kind] for kind in ("input", "cache_read", "output")] == [1000, 400, 50]
    assert (before["held_usd",], before["sessions", "running"]) == (0.6, 2)
    assert (before["cap_spent_usd", "daily_cap", "acme"], before["cap_usd", "daily_cap", "acme"]) == (0.25, 20)
    assert before["cap_usd", "pool_daily_cap", ""] == 200

    summaries.fold()
    gate.record(gate.last_id, "child", cost_usd="0.50")
    after = series(scrape())
    assert (after["spent_usd", "reported"], after["held_usd",]) == (0.75, 0)


def test_invented_names_add_neither_series_nor_queries(gate, scrape):
    def invent(numbers):
        for number in numbers:
            name = f'"{number}"\n\\ 租户'
            record = {"id": "a", "kind": "llm", "name": name, "cost_usd": f"0.{number:03}"}
            gate.send(name, tenant=name, agent=name, labels={name: name}, record=[record])
        scrape()
        with CaptureQueriesContext(connection) as queries:
            return series(scrape()), len(queries)

    few, few_queries = invent(range(1, 25))
    many, many_queries = invent(range(25, 100))
    assert (len(many), many_queries) == (len(few), few_queries)
    assert len(many) < 150
    assert many["cap_spent_usd", "daily_cap", '"99"\n\\ 租户'] == 0.099


def test_work_that_no_worker_takes_shows_as_lag(scrape):
    Backlog.objects.create(at_ms=clock.now_ms() - 90_000, session_ids="[]")
    assert series(scrape())["worker_lag_seconds",] >= 90


def test_the_manual_lists_every_metric(scrape):
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = [line.split()[2] for line in scrape().text.splitlines() if line.startswith("# TYPE")]
    assert names and [name for name in names if f"| `{name}` |" not in manual] == []


def test_the_gates_counts_are_summed_over_processes_and_outlive_them(own_server, tenant):
    server, urls = own_server, (own_server.url, own_server.second_url)
    headers = {"Authorization": f"Bearer {server.key('metrics')}"}

    def counts(url):
        found = series(server.http.get(f"{url}/metrics", headers=headers))
        wanted = [("verdicts_total", "none", "allow"), ("verdicts_total", "L3", "stop"), ("gate_errors_total", "400")]
        return [found[key] for key in (*wanted, ("gate_duration_seconds_count",))]

    def ask(url, session):
        check = {"id": "a", "kind": "llm", "name": "gpt-4o"}
        items = [{"check": check}, {"check": check | {"id": "b", "estimate": {"cost_usd": "6"}}}, {"turn": -1}]
        server.post_steps([{"tenant": tenant, "session": session} | each for each in items], url=url)

    assert counts(server.url) == [0] * 4
    for number, url in enumerate(urls * 3):
        ask(url, f"s{number}")
    wait_for(lambda: [counts(url) for url in urls] == [[6] * 4] * 2)
    ask(urls[1], "last")
    server.restart()
    assert counts(server.url) == [7] * 4
