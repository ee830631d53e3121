"""The compiled rate cards against genai-prices itself."""

import math
import random
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices import types
from genai_prices.data import providers

from brakeline.wire import Usage
from ledger.pricing.book import MAX_CARDS, PriceBook
from ledger.pricing.sources import bundled_catalog

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
NOW_MS = int(NOW.timestamp() * 1000)
SMALL = Usage(input_tokens=1000, output_tokens=100)


@pytest.fixture(scope="module")
def book():
    return PriceBook(bundled_catalog())


def library_nanos(model, provider, usage, at):
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_1h_tokens,
        output_tokens=usage.output_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
    )
    context = usage.service_tier and dict.fromkeys(("service_tier", "processing", "speed"), usage.service_tier)
    price = genai_prices.calc_price(
        counts, model, provider_id=provider, genai_request_timestamp=at, price_context=context
    )
    return math.ceil(price.total_price * 10**9)


def spellings(clause):
    match clause:
        case types.ClauseOr(clauses):
            return [name for each in clauses for name in spellings(each)]
        case types.ClauseEquals(text):
            return [text, f"{text}-20260101"]
        case types.ClauseStartsWith(text):
            return [f"{text}-x"]
        case types.ClauseEndsWith(text) | types.ClauseContains(text):
            return [f"x.{text}"]
    return []


def edges(model):
    """The moments, input sizes and tiers at which the model's price changes, with their neighbours."""
    periods = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    moments, sizes = {NOW}, {1234}
    for period in [*periods, *(model.price_variants or ())]:
        match period.constraint:
            case types.StartDateConstraint(day):
                changes = [datetime(day.year, day.month, day.day, tzinfo=UTC)]
            case types.TimeOfDateConstraint(start, end):
                changes = [datetime.combine(NOW.date(), clock, clock.tzinfo or UTC) for clock in (start, end)]
            case _:
                changes = []
        moments.update(moment - timedelta(milliseconds=back) for moment in changes for back in (0, 1))
        for price in vars(period.prices).values():
            sizes.update(tier.start + step for tier in getattr(price, "tiers", ()) for step in (0, 1))
    tiers = {None, *(value for variant in model.price_variants or () for value in variant.when.values())}
    return [(at, size, tier) for at in sorted(moments) for size in sorted(sizes) for tier in sorted(tiers, key=str)]


def test_every_bundled_model_costs_what_the_library_says(book):
    dice, compared = random.Random(1), 0
    for provider in providers:
        for model in provider.models:
            name = next(iter(spellings(model.match)), model.id)
            for at, size, tier in edges(model):
                usage = Usage(input_tokens=size, output_tokens=dice.randrange(500, 9000), service_tier=tier)
                if dice.random() < 0.8:
                    usage.cache_read_tokens = dice.randrange(size // 2)
                    usage.cache_write_tokens = dice.randrange(1, size // 2)
                    usage.cache_write_1h_tokens = dice.randrange(usage.cache_write_tokens)
                    usage.reasoning_tokens = dice.randrange(500)
                price = book.model_call(name, provider.id, usage, round(at.timestamp() * 1000))
                try:
                    expected = library_nanos(name, provider.id, usage, at)
                except LookupError:
                    continue
                assert price.nanos == expected or (price.fallback and expected == 0), (provider.id, name, usage, at)
                compared += 1
    assert compared > 5000


def test_names_lead_to_the_entry_that_the_library_finds(book):
    snapshot, compared = genai_prices.data_snapshot.get_snapshot(), 0
    for provider in providers:
        for name in (name for model in provider.models for name in [model.id, *spellings(model.match)]):
            for stated in (None,) if provider.id == "openrouter" else (provider.id, None):
                try:
                    seller, model = snapshot.find_provider_model(name, None, stated, None)
                except LookupError:
                    continue
                listing = book.catalog.find(name, stated)
                assert listing, (name, stated)
                assert (listing.provider.id, listing.entry.id) == (seller.id, model.id.lower()), (name, stated)
                compared += 1
    assert compared > 3000


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("openai/gpt-4o", None),
        ("openai:gpt-4o", None),
        ("openai/gpt-4o", "litellm"),
        ("litellm/azure/gpt-4o", None),
        (" GPT-4o ", "OpenAI"),
        ("gpt-4o", "our-gateway"),
        ("gpt-4o", "api.openai.com"),
        ("gpt-4o", "anthropic"),
    ],
)
def test_other_spellings_get_the_list_price(book, model, provider):
    assert book.model_call(model, provider, SMALL, NOW_MS) == (3_500_000, False, 0)


@pytest.mark.parametrize(
    ("model", "provider"),
    [("gtp-4o", None), ("ft:gpt-9:acme::x1", None), ("qwen-3-coder-480b", "cerebras"), ("whisper-1", "openai")],
)
def test_a_model_without_token_prices_gets_the_labelled_fallback(book, model, provider):
    assert book.model_call(model, provider, SMALL, NOW_MS) == (22_500_000, True, 0)


def test_a_fine_tuned_model_costs_more_than_its_base(book):
    tuned = book.model_call("ft:gpt-4o-mini-2024-07-18:acme::x1", None, SMALL, NOW_MS)
    assert tuned.nanos > book.model_call("gpt-4o-mini", None, SMALL, NOW_MS).nanos


def test_a_model_listed_as_free_is_free(book):
    assert book.model_call("gemma-3", "google", SMALL, NOW_MS) == (0, False, 0)


def test_parts_above_their_total_are_charged_in_full(book):
    usage = Usage(input_tokens=10, cache_read_tokens=1000, reasoning_tokens=100)
    assert book.model_call("gpt-4o", None, usage, NOW_MS).nanos == 1000 * 1250 + 100 * 10_000


def test_endless_unknown_names_keep_memory_bounded(book):
    for number in range(MAX_CARDS + 10):
        book.model_call(f"typo-{number}", None, SMALL, NOW_MS)
    assert len(book._cards) <= MAX_CARDS


def test_context_window_is_known_for_listed_models_only(book):
    assert book.context_window("openai/gpt-4o", None) == 128_000
    assert book.context_window("gtp-4o", None) is None
