"""Prints the data of genai-prices as a catalog: the bundled data, or that of the feed whose URL is given.

It runs as a process of its own, so that the server never holds the library's memory.
"""

import re
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import genai_prices
import msgspec
from genai_prices import types

from ledger.pricing.catalog import DAY_MS, Catalog, Entry, Period, Provider, Rates

_RATE_NAMES = {
    "input_mtok": "input",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "output_mtok": "output",
    "output_reasoning_mtok": "reasoning",
    "requests_kcount": "thousand_calls",
}
# Callers have one `service_tier`, where the library has a key for each provider's word for it.
_TIER_KEYS = {"service_tier", "processing", "speed"}
_SAID_TO_BE_FREE = re.compile(r"\bfree\b|^moderation |included in the subscription", re.IGNORECASE)

Constraint = types.StartDateConstraint | types.TimeOfDateConstraint | None


def _pattern(clause: types.MatchLogic) -> str:
    match clause:
        case types.ClauseEquals(text):
            return rf"^{re.escape(text.lower())}\Z"
        case types.ClauseStartsWith(text):
            return f"^{re.escape(text.lower())}"
        case types.ClauseEndsWith(text):
            return rf"{re.escape(text.lower())}\Z"
        case types.ClauseContains(text):
            return re.escape(text.lower())
        case types.ClauseRegex(regex):
            return f"(?:{regex})"
        case types.ClauseOr(clauses):
            return "|".join(map(_pattern, clauses))
        case types.ClauseAnd(clauses):
            return "^" + "".join(f"(?=.*?(?:{_pattern(each)}))" for each in clauses)


def _alternatives(clause: types.MatchLogic) -> list[types.MatchLogic]:
    if isinstance(clause, types.ClauseOr):
        return [leaf for each in clause.or_ for leaf in _alternatives(each)]
    return [clause]


def _rates(prices: types.ModelPrice) -> Rates:
    rates: Rates = {}
    for key, name in _RATE_NAMES.items():
        price = vars(prices).get(key)
        if isinstance(price, Decimal):
            rates[name] = [(-1, price)]
        elif price is not None:
            rates[name] = [(-1, price.base), *((tier.start, tier.price) for tier in price.tiers)]
    return rates


def _epoch_ms(day: date, clock: time = time.min) -> int:
    return int(datetime.combine(day, clock, clock.tzinfo or UTC).timestamp() * 1000)


def _period(prices: types.ModelPrice, constraint: Constraint = None, service_tier: str | None = None) -> Period:
    period = Period(_rates(prices), service_tier=service_tier)
    if isinstance(constraint, types.StartDateConstraint):
        period.starts_ms = _epoch_ms(constraint.start_date)
    elif constraint is not None:
        start, end = (
            _epoch_ms(date(1970, 1, 1), each) % DAY_MS for each in (constraint.start_time, constraint.end_time)
        )
        period.daily_ms = (start, end)
    return period


def _entry(model: types.ModelInfo) -> Entry:
    clauses = _alternatives(model.match)
    conditions = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    has_no_prices = not any(price is not None for each in conditions for price in vars(each.prices).values())
    return Entry(
        id=model.id.lower(),
        names=[each.equals.lower() for each in clauses if isinstance(each, types.ClauseEquals)],
        pattern="|".join(_pattern(each) for each in clauses if not isinstance(each, types.ClauseEquals)) or None,
        periods=[_period(each.prices, each.constraint) for each in conditions] or [Period({})],
        variants=[
            _period(variant.prices, variant.constraint, next(iter(variant.when.values())))
            for variant in model.price_variants or ()
            if len(variant.when) == 1 and variant.when.keys() <= _TIER_KEYS
        ],
        context_window=model.context_window,
        free=has_no_prices and bool(_SAID_TO_BE_FREE.search(f"{model.id} {model.name} {model.price_comments}")),
    )


def _provider(provider: types.Provider) -> Provider:
    return Provider(
        id=provider.id,
        name=provider.name,
        entries=[_entry(model) for model in provider.models],
        host_pattern=f"^(?:{provider.api_pattern})",
        name_pattern=_pattern(provider.provider_match) if provider.provider_match else None,
        model_pattern=_pattern(provider.model_match) if provider.model_match else None,
        resells=provider.fallback_model_providers or [],
    )


def bundled() -> Catalog:
    providers = [_provider(each) for each in genai_prices.data_snapshot.get_snapshot().providers]
    now_ms = datetime.now(UTC).timestamp() * 1000
    starts = (period.starts_ms or 0 for each in providers for entry in each.entries for period in entry.periods)
    newest = datetime.fromtimestamp(max(start for start in starts if start <= now_ms) / 1000, UTC)
    return Catalog(f"genai-prices {genai_prices.__version__}", newest.date(), providers)


def downloaded(url: str) -> Catalog:
    snapshot = genai_prices.UpdatePrices(url=url).fetch()
    if snapshot is None or not any(provider.models for provider in snapshot.providers):
        raise ValueError("the feed lists no models")
    return Catalog("a download", datetime.now(UTC).date(), [_provider(each) for each in snapshot.providers])


if __name__ == "__main__":
    try:
        catalog = downloaded(sys.argv[1]) if sys.argv[1:] else bundled()
    except Exception as error:
        sys.exit(str(error).partition("\n")[0] or type(error).__name__)
    sys.stdout.buffer.write(msgspec.json.encode(catalog))
