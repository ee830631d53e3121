"""Prices a call in a few microseconds, from rate cards compiled on first use."""

import math
import re
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple, TypeVar

from brakeline import wire
from ledger.money import NANOS_PER_USD
from ledger.pricing.catalog import DAY_MS, Catalog, Listing, Rates
from ledger.pricing.models import PriceOverride
from ledger.pricing.sources import current_catalog
from ledger.pricing.terms import TOKEN_RATES, Terms

# Dollars per million tokens for a model without a price: dearer than all but a few models on sale.
FALLBACK_RATES = {
    "input": Decimal(15),
    "cache_read": Decimal("1.5"),
    "cache_write": Decimal("18.75"),
    "cache_write_1h": Decimal(30),
    "output": Decimal(75),
}
MAX_CARDS = 4096

# List prices have up to 18 decimals, so sums are kept in this many parts of a nano-dollar and rounded once.
_PARTS = 10**17
# Only spend is bounded, so a discount counts up to this or ten times the cost. Else free calls could overflow the sums.
_PLAUSIBLE_DISCOUNT_NANOS = 100 * NANOS_PER_USD
# Tokens of a kind that has no rate are charged as the wider kind that they belong to.
_WIDER_KIND = {"cache_read": "input", "cache_write": "input", "cache_write_1h": "cache_write", "reasoning": "output"}
_PROVIDER_PREFIX = re.compile(r"^(?!ft:)[^/:]+[/:]")

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Price(NamedTuple):
    """`discount_nanos` is how far an override puts it below the list price."""

    nanos: int
    fallback: bool
    discount_nanos: int = 0


class _Band(NamedTuple):
    """Parts per token, and per call, for calls with more input tokens than `above`."""

    above: int
    input: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    output: int
    reasoning: int
    call: int
    fallback: bool
    # The list prices that an override replaced.
    listed: "_Band | None"


class _Card(NamedTuple):
    from_ms: int
    until_ms: int
    bands: tuple[_Band, ...]


class PriceBook:
    """List prices and overrides as they stood when the book was made. Safe to share between threads."""

    def __init__(self, catalog: Catalog, overrides: Iterable[Terms] = ()) -> None:
        self.catalog = catalog
        self._exact: dict[tuple[str, str], list[Terms]] = {}
        self._wildcards: list[Terms] = []
        self._has_tools = False
        for terms in overrides:
            self._has_tools |= terms.kind == "tool"
            if terms.name.endswith("*"):
                self._wildcards.append(terms)
            else:
                self._exact.setdefault((terms.kind, terms.name.lower()), []).append(terms)
        self._cards: dict[tuple[str, str | None, str | None], _Card] = {}
        self._tools: dict[tuple[str, int], int] = {}
        self._windows: dict[tuple[str, str | None], int | None] = {}

    def model_call(self, model: str, provider: str | None, usage: wire.Usage, at_ms: int) -> Price:
        """Rounded up to a whole nano-dollar. Where a part exceeds its total, the part is charged in full."""
        key = (model, provider, usage.service_tier)
        card = self._cards.get(key)
        if card is None or not card.from_ms <= at_ms < card.until_ms:
            card = _remember(self._cards, key, self._compile(*key, at_ms))
        for band in card.bands:
            if usage.input_tokens > band.above:
                break
        nanos = _charge(band, usage)
        if band.listed is None:
            return Price(nanos, band.fallback)
        discount = _charge(band.listed, usage) - nanos
        return Price(nanos, band.fallback, min(discount, max(_PLAUSIBLE_DISCOUNT_NANOS, 10 * nanos)))

    def many_calls(self, model: str, provider: str | None, usage: wire.Usage, at_ms: int) -> Price:
        """The least that calls with this usage between them cost: a sum says nothing of long contexts."""
        band = self._compile(model, provider, usage.service_tier, at_ms).bands[-1]
        return Price(_charge(band._replace(call=0), usage), band.fallback)

    def tool_call(self, name: str, at_ms: int) -> int:
        """Nano-dollars for one call of a paid tool or host, else 0."""
        if not self._has_tools:
            return 0
        key = (name, at_ms // DAY_MS)
        nanos = self._tools.get(key)
        if nanos is None:
            found = self._overrides("tool", [name.strip().lower()], at_ms)
            dollars = max(found, key=_precedence)[1].per_call_usd if found else None
            nanos = _remember(self._tools, key, math.ceil((dollars or 0) * 10**9))
        return nanos

    def context_window(self, model: str, provider: str | None) -> int | None:
        try:
            return self._windows[model, provider]
        except KeyError:
            listing = self.catalog.find(model, provider)
            return _remember(self._windows, (model, provider), listing.entry.context_window if listing else None)

    def _compile(self, model: str, provider: str | None, tier: str | None, at_ms: int) -> _Card:
        tier = (tier or "").strip().lower()
        listing = self.catalog.find(model, provider)
        listed = listing.entry.rates_at(at_ms, None if listing.resold else tier) if listing else {}
        known = listing is not None and (bool(listed) or listing.entry.free)
        overrides = self._model_overrides(model, provider, tier, listing, at_ms)
        cliffs = {-1, *(start for steps in listed.values() for start, _ in steps)}
        cliffs.update(terms.above_input_tokens for _, terms in overrides if terms.above_input_tokens)
        bands = []
        for cliff in sorted(cliffs, reverse=True):
            rates = _rates_above(listed, cliff) if known else None
            reached = [found for found in overrides if found[1].above_input_tokens <= max(cliff, 0)]
            band = _band(cliff, rates)
            if reached:
                own = _band(cliff, _overridden(rates, max(reached, key=_precedence)[1]))
                band = own._replace(listed=band if known else None)
            bands.append(band)
        return _Card(*_unchanged_between(listing, at_ms), tuple(bands))

    def _model_overrides(
        self, model: str, provider: str | None, tier: str, listing: Listing | None, at_ms: int
    ) -> list[tuple[int, Terms]]:
        if not self._exact and not self._wildcards:
            return []
        name = model.strip().lower()
        names = [name, _PROVIDER_PREFIX.sub("", name), *([listing.entry.id] if listing else [])]
        stated = self._provider_id(provider or "")
        providers = {"", stated, listing.provider.id if listing and not stated else ""}
        if prefix := _PROVIDER_PREFIX.match(name):
            providers.add(stated or self._provider_id(prefix[0][:-1]))
        return [
            (closeness, terms)
            for closeness, terms in self._overrides("model", names, at_ms)
            if terms.service_tier.lower() in ("", tier) and self._provider_id(terms.provider) in providers
        ]

    def _provider_id(self, name: str) -> str:
        provider = self.catalog.provider_named(name)
        return provider.id if provider else name.strip().lower()

    def _overrides(self, kind: str, names: list[str], at_ms: int) -> list[tuple[int, Terms]]:
        """The overrides in force for any of the names, each with how closely it matches."""
        found = [
            (wire.MAX_ID_LENGTH + len(names) - position, terms)
            for position, name in enumerate(names)
            for terms in self._exact.get((kind, name), ())
        ]
        found += [
            (len(terms.name), terms)
            for terms in self._wildcards
            if terms.kind == kind and any(name.startswith(terms.name[:-1].lower()) for name in names)
        ]
        day = date(1970, 1, 1) + timedelta(milliseconds=at_ms)
        return [(closeness, terms) for closeness, terms in found if terms.covers(day)]


def load_price_book() -> PriceBook:
    return PriceBook(current_catalog(), (override.terms for override in PriceOverride.objects.all()))


def _charge(band: _Band, usage: wire.Usage) -> int:
    read, hour, reasoning = usage.cache_read_tokens, usage.cache_write_1h_tokens, usage.reasoning_tokens
    if read or hour or reasoning or usage.cache_write_tokens:
        written = max(usage.cache_write_tokens, hour)
        parts = (
            max(usage.input_tokens - read - written, 0) * band.input
            + read * band.cache_read
            + (written - hour) * band.cache_write
            + hour * band.cache_write_1h
            + max(usage.output_tokens - reasoning, 0) * band.output
            + reasoning * band.reasoning
        )
    else:
        parts = usage.input_tokens * band.input + usage.output_tokens * band.output
    return -(-(parts + band.call) // _PARTS)


def _remember(cache: dict[_Key, _Value], key: _Key, value: _Value) -> _Value:
    if len(cache) >= MAX_CARDS:
        cache.clear()
    cache[key] = value
    return value


def _precedence(found: tuple[int, Terms]) -> tuple[int, bool, bool, int, date]:
    closeness, terms = found
    return (
        closeness,
        bool(terms.provider),
        bool(terms.service_tier),
        terms.above_input_tokens,
        terms.starts_on or date.min,
    )


def _rates_above(rates: Rates, cliff: int) -> dict[str, Decimal]:
    return {name: next(rate for start, rate in reversed(steps) if start <= cliff) for name, steps in rates.items()}


def _overridden(listed: dict[str, Decimal] | None, terms: Terms) -> dict[str, Decimal] | None:
    if terms.discount_percent is None:
        rates = {name.removesuffix("_usd"): amount for name, amount in terms.amounts.items()}
        return rates | {"thousand_calls": rates.get("per_call", Decimal(0)) * 1000}
    if listed is None:
        return None
    return {name: rate * (100 - terms.discount_percent) / 100 for name, rate in listed.items()}


def _band(above: int, known: dict[str, Decimal] | None) -> _Band:
    rates = FALLBACK_RATES if known is None else known
    parts: dict[str, int] = {}
    for name in TOKEN_RATES:
        inherited = parts.get(_WIDER_KIND.get(name, ""), 0)
        parts[name] = math.ceil(rates[name] * 1000 * _PARTS) if name in rates else inherited
    call = math.ceil(rates.get("thousand_calls", 0) * 10**6 * _PARTS)
    return _Band(above=above, call=call, fallback=known is None, listed=None, **parts)


def _unchanged_between(listing: Listing | None, at_ms: int) -> tuple[int, int]:
    """Prices change only at midnight UTC and at the edges of off-peak hours."""
    midnight = at_ms - at_ms % DAY_MS
    periods = [*listing.entry.periods, *listing.entry.variants] if listing else []
    edges = [midnight, midnight + DAY_MS, *(midnight + edge for period in periods for edge in period.daily_ms or ())]
    return max(edge for edge in edges if edge <= at_ms), min(edge for edge in edges if edge > at_ms)
