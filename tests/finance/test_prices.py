"""Prices as the gate books them."""

import json

import pytest

from ledger.models import AuditEntry
from ledger.spend.report import unpriced_models
from tests.finance.mocks import serving
from tests.finance.office import TEST_PRICES

MILLION = 1_000_000


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"input_tokens": 20_000, "cache_read_tokens": 18_000, "output_tokens": 500}, "0.0126"),
        ({"input_tokens": 1000, "output_tokens": 4100, "reasoning_tokens": 4000}, "0.043"),
        ({"input_tokens": 20_000, "cache_write_tokens": 20_000, "cache_write_1h_tokens": 10_000}, "0.065"),
        ({"input_tokens": 1000, "output_tokens": 40}, "0.0024"),
    ],
)
def test_each_kind_of_token_has_its_own_rate(office, usage, usd):
    office.price()
    assert office.cost(**usage) == usd


def test_a_cut_stream_is_booked_as_estimated_and_closes_its_hold(office):
    office.price()
    office.check(name="test-model", estimate={"input_tokens": 10_000, "max_output_tokens": 4000})
    office.record(office.last_id, usage={"input_tokens": 10_000, "output_tokens": 300}, estimated=True)
    assert office.money() == ("0.023", "0.00")
    assert office.api("GET", "spend")["by"]["basis"]["estimated"]["cost_usd"] == "0.023"


def test_holds_use_cache_long_context_and_service_tiers(office):
    office.price()
    office.price(input_usd="4", cache_read_usd="0.40", output_usd="20", above_input_tokens=200_000)
    office.price(input_usd="1", output_usd="5", service_tier="flex")
    estimates = {
        "0.41": {"input_tokens": 200_000},
        "0.820004": {"input_tokens": 200_001},
        "0.05": {"input_tokens": 200_000, "cache_read_tokens": 200_000},
        "0.205": {"input_tokens": 200_000, "service_tier": "flex"},
    }
    for usd, estimate in estimates.items():
        office.check(name="test-model", session=usd, estimate=estimate | {"max_output_tokens": 1000})
        assert office.money(usd) == ("0.00", usd)


def test_a_mistyped_model_trips_the_cap_and_is_listed_once(office):
    office.policy(max_cost_usd="1")
    verdicts = []
    for _ in range(100):
        verdicts.append(office.check(name="gtp-4o", estimate={"input_tokens": 1000, "max_output_tokens": 100}).verdict)
        if verdicts[-1] == "allow":
            office.record(office.last_id, usage={"input_tokens": 1000, "output_tokens": 100}, useful=True)
    assert verdicts == ["allow"] * 44 + ["stop"] * 56
    assert unpriced_models() == [("gtp-4o", "", 44, 990_000_000)]
    office.price("gtp-4o")
    assert unpriced_models() == []


def test_a_model_priced_at_zero_on_purpose_stays_free(office):
    office.price("local", input_usd="0", output_usd="0")
    assert office.cost("local", input_tokens=MILLION, output_tokens=MILLION) == "0.00"
    assert unpriced_models() == []


def test_a_price_applies_from_its_first_day_to_its_last(office):
    office.price("gpt-4o", input_usd="1", output_usd="1", starts_on="2027-02-01", ends_on="2027-02-28")
    moments = ("01-31T23:59:59", "02-01T00:00:00", "02-28T23:59:59", "03-01T00:00:00")
    costs = [office.at(f"2027-{moment}Z").cost("gpt-4o", input_tokens=100_000) for moment in moments]
    assert costs == ["0.25", "0.10", "0.10", "0.25"]


@pytest.mark.parametrize("spelling", ["GPT-4o", "gpt-4o-2024-08-06", "openai/gpt-4o"])
def test_an_override_covers_the_models_other_spellings(office, spelling):
    office.price("gpt-4o")
    assert office.cost(spelling, input_tokens=MILLION) == "2.00"
    assert office.cost("gpt-4o-mini", input_tokens=MILLION) == "0.15"


def test_the_closest_override_wins(office):
    office.price("*", provider="ollama", input_usd="0", output_usd="0")
    office.price("llama*", input_usd="1", output_usd="1")
    office.price("llama-9", input_usd="2", output_usd="2")
    office.price("llama-9", provider="Our-Cloud", input_usd="3", output_usd="3")
    calls = [("phi", "ollama"), ("ollama/phi", None), ("llama-8", None), ("llama-9", None), ("llama-9", "our-cloud")]
    assert [office.cost(*call, input_tokens=MILLION) for call in calls] == ["0.00", "0.00", "1.00", "2.00", "3.00"]


def test_a_discount_keeps_the_tiers_of_the_list(office):
    office.at("2025-11-01T00:00:00Z").price("claude-*", discount_percent="10")
    assert office.cost("claude-sonnet-4-5", input_tokens=200_000) == "0.54"
    assert office.cost("claude-sonnet-4-5", input_tokens=200_001) == "1.0800054"
    office.cost("claude-nonesuch", input_tokens=10)
    assert [each.model for each in unpriced_models()] == ["claude-nonesuch"]


def test_a_paid_tool_is_held_and_booked_until_its_price_is_removed(office):
    stored = office.price("Web_Search", kind="tool", per_call_usd="0.005")
    office.check("tool", "web_search")
    assert office.money() == ("0.00", "0.005")
    office.record(office.last_id, result="found")
    office.api("DELETE", f"prices/{stored['id']}", expect=204)
    office.check("tool", "web_search")
    assert office.money() == ("0.005", "0.00")
    assert list(AuditEntry.objects.filter(target="web_search").order_by("id").values_list("action", flat=True)) == [
        "price.set",
        "price.remove",
    ]


@pytest.mark.parametrize(
    ("terms", "field"),
    [
        ({"input_usd": "2"}, "output_usd"),
        ({"input_usd": "-1", "output_usd": "1"}, "input_usd"),
        ({"input_usd": "NaN", "output_usd": "1"}, "input_usd"),
        ({"input_usd": "1e-40", "output_usd": "1"}, "input_usd"),
        ({"discount_percent": "101"}, "discount_percent"),
        ({"discount_percent": "5", **TEST_PRICES}, "discount_percent"),
        ({"kind": "tool", **TEST_PRICES}, "input_usd"),
        ({"name": "*", **TEST_PRICES}, "name"),
        ({"starts_on": "2027-02-01", "ends_on": "2027-01-01", **TEST_PRICES}, "ends_on"),
    ],
)
def test_a_price_that_makes_no_sense_is_refused_by_field(office, terms, field):
    assert office.api("POST", "prices", expect=400, **{"name": "m"} | terms)["field"] == field


def test_list_prices_change_only_on_request_and_a_bad_download_changes_nothing(office, monkeypatch):
    model = {"id": "gpt-4o", "match": {"equals": "gpt-4o"}, "prices": {"input_mtok": 7, "output_mtok": 9}}
    feed = [
        {"id": "openai", "name": "OpenAI", "api_pattern": "x", "model_match": {"starts_with": "gpt"}, "models": [model]}
    ]
    replies = iter([(200, {}, b"<html>"), (200, {}, json.dumps(feed).encode())])
    with serving(lambda request: next(replies)) as url:
        monkeypatch.setenv("BRAKELINE_PRICES_URL", url)
        assert "could not be read" in office.api("PUT", "list-prices", expect=503, source="download")["detail"]
        assert office.cost("gpt-4o", input_tokens=MILLION) == "2.50"
        office.api("PUT", "list-prices", source="download")
    assert office.cost("gpt-4o", input_tokens=MILLION) == "7.00"
    office.api("PUT", "list-prices", source="bundled")
    assert office.cost("gpt-4o", input_tokens=MILLION) == "2.50"
