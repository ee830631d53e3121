from datetime import date

import pytest
from openai.types.admin.organization import UsageCompletionsResponse, UsageCostsResponse

from ledger import clock
from ledger.models import AuditEntry
from ledger.reconciliation import connections
from ledger.reconciliation.comparison import missing_spend
from ledger.reconciliation.models import Connection
from ledger.reconciliation.tasks import pull_reports
from tests.finance import mocks
from tests.support.processes import wait_for
from tests.support.server import form_post

MILLION = 1_000_000


def utc_today():
    return clock.to_datetime(clock.now_ms()).date()


@pytest.fixture
def providers(office, monkeypatch):
    mock = mocks.Providers(utc_today)
    with mocks.serving(mock) as url:
        monkeypatch.setenv("BRAKELINE_OPENAI_URL", url)
        monkeypatch.setenv("BRAKELINE_ANTHROPIC_URL", url)
        yield mock


def pulled(office, provider="openai"):
    pull_reports()
    rows = office.api("GET", f"reconciliation/{provider}", first_day="2026-11-01")
    return {(it["day"], it["model"]): (it["provider_usd"], it["ledger_usd"], it["billed"]) for it in rows}


def connect(provider="openai", key=mocks.ADMIN_KEY):
    connections.connect(provider, key, "tests")


def test_the_mock_answers_as_openais_own_types_say():
    mock = mocks.Providers(utc_today)
    for response, result in (
        (UsageCompletionsResponse, mocks.openai_usage(1)),
        (UsageCostsResponse, mocks.openai_cost(1.5)),
    ):
        mock.results["any", "2027-01-01"] = [result]
        bucket = mock._bucket("any", date(2027, 1, 1), openai=True)
        assert response.model_validate({"object": "page", "data": [bucket], "has_more": False}).data[0].results


def test_spend_that_bypassed_the_sdk_is_a_gap(office, providers, client_as):
    office.at("2027-01-10T12:00:00Z").pay("1", "gpt-4o-mini")
    office.at("2027-01-14T12:00:00Z").use("gpt-4o", input_tokens=MILLION)
    office.use("gpt-4o", record={"provider": "azure"}, input_tokens=MILLION)
    office.at("2027-01-15T12:00:00Z").use("openai/gpt-4o", input_tokens=MILLION)
    providers.results = {
        ("costs", "2026-11-20"): [mocks.openai_cost(0.06, "web search tool calls")],
        ("costs", "2027-01-14"): [mocks.openai_cost(7.5), mocks.openai_cost(2.1, "Text output", model="gpt-4o")],
        ("completions", "2027-01-14"): [mocks.openai_usage(3 * MILLION, 210_000)],
        ("completions", "2027-01-15"): [mocks.openai_usage(MILLION)],
    }
    connect()
    assert pulled(office) == {
        ("2027-01-15", "gpt-4o"): ("2.50", "2.50", False),
        ("2027-01-14", "gpt-4o"): ("9.60", "2.50", True),
        ("2027-01-10", "gpt-4o-mini"): ("0.00", "1.00", False),
        ("2026-11-20", "web search tool calls"): ("0.06", "0.00", True),
    }
    assert missing_spend() == [("openai", date(2027, 1, 14), 7_100_000_000, ["gpt-4o"])]
    assert "$7.10" in client_as("finance").get("/reconciliation/").text


def test_the_page_opens_on_the_days_that_the_ledger_has(office, providers, client_as):
    office.at("2027-01-14T12:00:00Z").pay("4")
    providers.results = {("costs", day): [mocks.openai_cost(4)] for day in ("2027-01-02", "2027-01-14")}
    connect()
    pulled(office.at("2027-01-15T12:00:00Z"))
    client = client_as("finance")
    assert client.get("/reconciliation/").context["total"].gap_nanos == 0
    month = client.get("/reconciliation/?from=2027-01-01")
    assert month.context["total"].gap_nanos == 4 * 10**9
    assert "The ledger begins on 2027-01-14" in month.text


def test_the_page_waits_for_a_pull_that_was_asked_for(office, providers, client_as):
    connect()
    pull_reports()
    client = client_as("finance")
    assert "Waiting for the reports" in client.post("/reconciliation/openai/pull/", follow=True).text
    pull_reports()
    assert "Usage pulled" in client.get("/reconciliation/").text


def test_days_go_by_utc_whatever_the_tenants_zone(office, providers):
    office.caps("100", timezone="Asia/Shanghai")
    office.at("2027-01-14T20:00:00Z").pay("3")
    connect()
    assert list(pulled(office)) == [("2027-01-14", "gpt-4o")]


def test_anthropic_reports_cents_uncached_input_and_no_cost_for_priority(office, providers):
    office.price("claude-sonnet-4-5")
    providers.results = {
        ("cost_report", "2027-01-14"): [mocks.anthropic_cost("123.45"), mocks.anthropic_cost("50", None, "Web Search")],
        ("messages", "2027-01-14"): [mocks.anthropic_usage(9), mocks.anthropic_usage(MILLION, service_tier="priority")],
        ("messages", "2027-01-15"): [mocks.anthropic_usage(*[MILLION] * 5)],
    }
    connect("anthropic")
    assert pulled(office, "anthropic") == {
        ("2027-01-15", "claude-sonnet-4-5"): ("18.70", "0.00", False),
        ("2027-01-14", "claude-sonnet-4-5"): ("3.2345", "0.00", True),
        ("2027-01-14", "web search"): ("0.50", "0.00", True),
    }


def test_a_days_tokens_are_not_priced_as_one_long_context(office, providers):
    office.price("gpt-4o")
    office.price("gpt-4o", input_usd="50", output_usd="50", above_input_tokens=200_000)
    providers.results["completions", "2027-01-15"] = [mocks.openai_usage(MILLION, cached=MILLION // 2)]
    connect()
    assert pulled(office)["2027-01-15", "gpt-4o"][0] == "1.10"


def test_usage_is_pulled_each_minute_costs_each_day_and_late_data_replaces_the_old(office, providers):
    providers.results["costs", "2027-01-05"] = [mocks.openai_cost(1)]
    connect()
    pull_reports()
    providers.results["costs", "2027-01-05"] = [mocks.openai_cost(1.25)]
    providers.results["completions", "2027-01-15"] = [mocks.openai_usage(MILLION)]
    providers.requests.clear()
    assert len(pulled(office.at("2027-01-15T12:00:30Z"))) == 1
    assert providers.requests == []
    assert len(pulled(office.at("2027-01-15T12:01:00Z"))) == 2
    assert [report for report, _ in providers.requests] == ["completions", "embeddings"]
    assert pulled(office.at("2027-01-16T05:59:00Z"))["2027-01-05", "gpt-4o"][0] == "1.00"
    assert pulled(office.at("2027-01-16T06:00:00Z"))["2027-01-05", "gpt-4o"][0] == "1.25"


def test_a_429_on_a_later_page_keeps_the_old_figures_and_is_waited_out(office, providers):
    providers.results["costs", "2027-01-14"] = [mocks.openai_cost(4)]
    connect()
    before = pulled(office)
    providers.refuse = lambda report, query: report == "costs" and "page" in query and (429, {"Retry-After": 600}, b"")
    assert pulled(office.at("2027-01-16T12:00:00Z")) == before
    assert "429" in Connection.objects.get().error
    providers.requests.clear()
    providers.refuse = lambda *_: None
    pulled(office.at("2027-01-16T12:09:59Z"))
    assert providers.requests == []
    assert pulled(office.at("2027-01-16T12:10:00Z")) == before
    assert Connection.objects.get().error == ""


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"<html>", "unexpected form"),
        (b'{"data": [], "has_more": true, "next_page": "same"}', "did not come to an end"),
        (
            b'{"data": [{"start_time": 1799971200, "results": [{"amount": {"value": 1, "currency": "eur"}}]}]}',
            "US dollars",
        ),
    ],
)
def test_a_report_that_cannot_be_trusted_is_an_error_and_not_a_figure(office, providers, body, said):
    providers.refuse = lambda report, query: report == "costs" and (200, {}, body)
    connect()
    assert pulled(office) == {}
    assert said in Connection.objects.get().error


def test_the_key_is_in_no_row_page_or_error(office, providers, client_as):
    client, wrong = client_as("finance"), "sk-admin-a-wrong-key"
    client.post("/reconciliation/openai/key/", {"key": wrong})
    pull_reports()
    pages = client.get("/reconciliation/").text + client.get("/reconciliation/openai/key/").text
    assert "refused the key" in pages
    assert wrong not in f"{pages}{list(Connection.objects.values())}{list(AuditEntry.objects.values())}"
    client.post("/reconciliation/openai/forget/")
    providers.requests.clear()
    pulled(office.at("2027-01-20T00:00:00Z"))
    assert providers.requests == []


def test_a_key_from_the_environment_needs_no_setup(office, providers, monkeypatch):
    monkeypatch.setenv("BRAKELINE_OPENAI_ADMIN_KEY", mocks.ADMIN_KEY)
    providers.results["costs", "2027-01-14"] = [mocks.openai_cost(4)]
    assert pulled(office) == {("2027-01-14", "gpt-4o"): ("4.00", "0.00", True)}


def test_a_real_worker_pulls_once_a_key_is_entered(new_server, database):
    mock = mocks.Providers(utc_today)
    mock.results["completions", str(utc_today())] = [mocks.openai_usage(MILLION)]
    with mocks.serving(mock) as url:
        server = new_server(database, BRAKELINE_OPENAI_URL=url)
        client = server.sign_in(server.user("finance"))
        form_post(client, "/reconciliation/openai/key/", {"key": mocks.ADMIN_KEY})
        wait_for(lambda: "$2.50" in client.get("/reconciliation/").text)
        client.close()
    assert mocks.ADMIN_KEY not in server.log
