"""List prices in a compact form, and the way from a model's name to its entry."""

import re
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

DAY_MS = 86_400_000

# A rate's steps: (input tokens that a call must exceed, dollars), rising. The first starts at -1.
Steps = list[tuple[int, Decimal]]
Rates = dict[str, Steps]

_COMPACT_DATE = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?=-|:|$)")
_PREFIX = re.compile(r"([^/:]+)[/:](.+)")
_MAX_PREFIXES = 3


class Period(Struct, omit_defaults=True):
    """Rates with the conditions under which they apply. `daily_ms` is a UTC time of day, from and until."""

    rates: Rates
    starts_ms: int | None = None
    daily_ms: tuple[int, int] | None = None
    service_tier: str | None = None

    def covers(self, at_ms: int) -> bool:
        if self.daily_ms:
            start, end = self.daily_ms
            return (at_ms - start) % DAY_MS < (end - start) % DAY_MS
        return self.starts_ms is None or at_ms >= self.starts_ms


class Entry(Struct, omit_defaults=True):
    """One model of one provider. It answers to `names`, and to whatever `pattern` finds."""

    id: str
    names: list[str]
    periods: list[Period]
    pattern: str | None = None
    variants: list[Period] = []
    context_window: int | None = None
    free: bool = False

    def rates_at(self, at_ms: int, service_tier: str | None = None) -> Rates:
        period = next((period for period in reversed(self.periods) if period.covers(at_ms)), self.periods[0])
        rates = period.rates
        for variant in reversed(self.variants):
            if variant.service_tier == service_tier and variant.covers(at_ms):
                rates = rates | variant.rates
        return rates


class Provider(Struct, dict=True, omit_defaults=True):
    id: str
    name: str
    entries: list[Entry]
    host_pattern: str
    name_pattern: str | None = None
    model_pattern: str | None = None
    resells: list[str] = []

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, entry in reversed(list(enumerate(self.entries))) for name in entry.names}

    @cached_property
    def _patterns(self) -> list[tuple[int, re.Pattern[str]]]:
        return [(position, re.compile(entry.pattern)) for position, entry in enumerate(self.entries) if entry.pattern]

    def entry_for(self, model: str) -> Entry | None:
        """The first entry that answers to the name."""
        named = self._positions.get(model, len(self.entries))
        for position, pattern in self._patterns:
            if position >= named:
                break
            if pattern.search(model):
                return self.entries[position]
        return self.entries[named] if named < len(self.entries) else None


class Listing(NamedTuple):
    """`resold` means that the entry is another provider's, whose service tiers do not carry over."""

    provider: Provider
    entry: Entry
    resold: bool


class Catalog(Struct, dict=True):
    """`as_of` is the day of the download, or for bundled prices the day on which the newest took effect."""

    source: str
    as_of: date
    providers: list[Provider]

    @property
    def size(self) -> int:
        return sum(len(provider.entries) for provider in self.providers)

    @cached_property
    def _by_id(self) -> dict[str, Provider]:
        return {provider.id: provider for provider in self.providers}

    @cached_property
    def _by_name(self) -> list[tuple[re.Pattern[str], Provider]]:
        return [(re.compile(each.name_pattern), each) for each in self.providers if each.name_pattern]

    @cached_property
    def _by_model(self) -> list[tuple[re.Pattern[str], Provider]]:
        return [(re.compile(each.model_pattern), each) for each in self.providers if each.model_pattern]

    @cached_property
    def _by_host(self) -> list[tuple[re.Pattern[str], Provider]]:
        return [(re.compile(each.host_pattern), each) for each in self.providers]

    def provider_named(self, name: str | None) -> Provider | None:
        """Finds a provider by its id, another spelling, or the host of its API."""
        if not name:
            return None
        name = name.strip().lower()
        found = self._by_id.get(name) or _first(self._by_name, name)
        return found or (_first(self._by_host, f"https://{name}/") if "." in name else None)

    def find(self, model: str, provider: str | None) -> Listing | None:
        """Looks where genai-prices would, then by the name alone, then behind prefixes such as `openai/`."""
        model = model.strip().lower()
        stated = self.provider_named(provider)
        if model.startswith("ft:"):
            # A fine-tuned model costs more than the one it is named after, so only an entry of its own will do.
            return self._listing(stated, model) or self._listing(self._by_id.get("openai"), model)
        for _ in range(_MAX_PREFIXES + 1):
            listing = self._listing(stated, model) or self._listing(_first(self._by_model, model), model)
            prefixed = _PREFIX.fullmatch(model)
            if listing or not prefixed:
                return listing
            stated, model = self.provider_named(prefixed[1]) or stated, prefixed[2]
        return None

    def _listing(self, provider: Provider | None, model: str) -> Listing | None:
        if provider is None:
            return None
        sources = [provider, *(self._by_id[other] for other in provider.resells if other in self._by_id)]
        for spelling in dict.fromkeys((model, _COMPACT_DATE.sub(r"-\1-\2-\3", model))):
            for source in sources:
                if entry := source.entry_for(spelling):
                    return Listing(provider, entry, source is not provider)
        return None


def _first(patterns: list[tuple[re.Pattern[str], Provider]], text: str) -> Provider | None:
    return next((provider for pattern, provider in patterns if pattern.search(text)), None)
