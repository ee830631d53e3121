"""Clients for the usage and cost reports of OpenAI and Anthropic. Days are UTC's."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any, Generic, NamedTuple, TypeVar

import httpx
import msgspec
from msgspec import Struct

from brakeline import wire
from ledger import clock

MAX_PAGES = 50
TIMEOUT_S = 15
DEFAULT_RETRY_S = 60
MAX_RETRY_S = 3600
KEY_REFUSED_RETRY_S = 900
_MAX_BUCKETS = 31

Result = TypeVar("Result")


class ReportError(Exception):
    """The message never quotes the provider's reply, which can hold part of the key."""

    def __init__(self, message: str, retry_after_s: float = DEFAULT_RETRY_S) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Used(NamedTuple):
    day: date
    model: str
    usage: wire.Usage


class Billed(NamedTuple):
    """`item` is a model, or another charge such as web search."""

    day: date
    item: str
    usd: Decimal


class _Bucket(Struct, Generic[Result]):
    results: list[Result]
    start_time: int | None = None
    starting_at: datetime | None = None


class _Page(Struct, Generic[Result]):
    data: list[_Bucket[Result]]
    has_more: bool = False
    next_page: str | None = None


class Reports(ABC):
    id: str
    name: str
    default_url: str
    unbilled_tiers: tuple[str, ...] = ()

    def __init__(self, admin_key: str) -> None:
        self._key = admin_key

    @abstractmethod
    def usage(self, since: date) -> Iterator[Used]: ...

    @abstractmethod
    def costs(self, since: date) -> Iterator[Billed]: ...

    @abstractmethod
    def _headers(self) -> dict[str, str]: ...

    def _results(
        self, path: str, query: dict[str, Any], page_type: type[_Page[Result]]
    ) -> Iterator[tuple[date, Result]]:
        url = os.environ.get(f"BRAKELINE_{self.id.upper()}_URL", self.default_url).rstrip("/") + path
        query = query | {"bucket_width": "1d", "limit": _MAX_BUCKETS}
        with httpx.Client(headers=self._headers(), timeout=TIMEOUT_S) as client:
            for _ in range(MAX_PAGES):
                try:
                    page = msgspec.json.decode(self._get(client, url, query), type=page_type)
                except msgspec.DecodeError as error:
                    raise ReportError(f"{self.name}'s report has an unexpected form: {error}") from None
                for bucket in page.data:
                    start_ms = (
                        clock.to_ms(bucket.starting_at) if bucket.starting_at else (bucket.start_time or 0) * 1000
                    )
                    yield from ((clock.to_datetime(start_ms).date(), result) for result in bucket.results)
                if not page.has_more:
                    return
                if page.next_page in (None, query.get("page")):
                    break
                query["page"] = page.next_page
        raise ReportError(f"{self.name}'s report did not come to an end.")

    def _get(self, client: httpx.Client, url: str, query: dict[str, Any]) -> bytes:
        try:
            response = client.get(url, params=query)
        except httpx.HTTPError as error:
            raise ReportError(f"{self.name} could not be reached ({type(error).__name__}).") from None
        if response.status_code in (401, 403):
            raise ReportError(f"{self.name} refused the key. Reports need an admin key.", KEY_REFUSED_RETRY_S)
        if response.status_code != 200:
            raise ReportError(f"{self.name} answered {response.status_code}.", _retry_after_s(response))
        return response.content

    def _dollars(self, amount: Decimal, currency: str | None) -> Decimal:
        if (currency or "usd").lower() != "usd" or not amount.is_finite():
            raise ReportError(f"{self.name} reports an amount that is not in US dollars.", MAX_RETRY_S)
        return amount


def _retry_after_s(response: httpx.Response) -> float:
    stated = response.headers.get("retry-after", "")
    try:
        seconds = int(stated) if stated.isdigit() else parsedate_to_datetime(stated).timestamp() - clock.now_ms() / 1000
    except ValueError:
        return DEFAULT_RETRY_S
    return min(max(seconds, 1), MAX_RETRY_S)


class _OpenAIUsage(Struct):
    input_tokens: int
    output_tokens: int = 0
    input_cached_tokens: int | None = None
    input_cache_write_tokens: int | None = None
    model: str | None = None
    batch: bool | None = None
    service_tier: str | None = None


class _OpenAIAmount(Struct):
    value: Decimal | None = None
    currency: str | None = None


class _OpenAICost(Struct):
    amount: _OpenAIAmount | None = None
    line_item: str | None = None
    model: str | None = None


class OpenAIReports(Reports):
    id, name, default_url = "openai", "OpenAI", "https://api.openai.com"

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"}

    def usage(self, since: date) -> Iterator[Used]:
        for report, groups in (("completions", ["model", "batch", "service_tier"]), ("embeddings", ["model"])):
            query = {"start_time": clock.day_starts_ms(since, "UTC") // 1000, "group_by[]": groups}
            for day, found in self._results(f"/v1/organization/usage/{report}", query, _Page[_OpenAIUsage]):
                usage = wire.Usage(
                    input_tokens=found.input_tokens,
                    cache_read_tokens=found.input_cached_tokens or 0,
                    cache_write_tokens=found.input_cache_write_tokens or 0,
                    output_tokens=found.output_tokens,
                    service_tier="batch" if found.batch else found.service_tier,
                )
                yield Used(day, found.model or "other", usage)

    def costs(self, since: date) -> Iterator[Billed]:
        query = {"start_time": clock.day_starts_ms(since, "UTC") // 1000, "group_by[]": ["line_item"]}
        for day, found in self._results("/v1/organization/costs", query, _Page[_OpenAICost]):
            if found.amount and found.amount.value:
                # Not every charge names its model. Line items read "gpt-4o, input", some with a product before a bar.
                item = found.model or (found.line_item or "other").partition(",")[0].rpartition("|")[2].strip()
                yield Billed(day, item, self._dollars(found.amount.value, found.amount.currency))


class _CacheCreation(Struct):
    ephemeral_5m_input_tokens: int = 0
    ephemeral_1h_input_tokens: int = 0


class _AnthropicUsage(Struct):
    uncached_input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int = 0
    cache_creation: _CacheCreation | None = None
    model: str | None = None
    service_tier: str | None = None


class _AnthropicCost(Struct):
    amount: Decimal
    currency: str | None = None
    model: str | None = None
    description: str | None = None


class AnthropicReports(Reports):
    id, name, default_url = "anthropic", "Anthropic", "https://api.anthropic.com"
    unbilled_tiers = ("priority",)

    def _headers(self) -> dict[str, str]:
        return {"x-api-key": self._key, "anthropic-version": "2023-06-01"}

    def usage(self, since: date) -> Iterator[Used]:
        query = {"starting_at": f"{since}T00:00:00Z", "group_by[]": ["model", "service_tier"]}
        for day, found in self._results("/v1/organizations/usage_report/messages", query, _Page[_AnthropicUsage]):
            created = found.cache_creation or _CacheCreation()
            written = created.ephemeral_5m_input_tokens + created.ephemeral_1h_input_tokens
            usage = wire.Usage(
                input_tokens=found.uncached_input_tokens + found.cache_read_input_tokens + written,
                cache_read_tokens=found.cache_read_input_tokens,
                cache_write_tokens=written,
                cache_write_1h_tokens=created.ephemeral_1h_input_tokens,
                output_tokens=found.output_tokens,
                service_tier=found.service_tier,
            )
            yield Used(day, found.model or "other", usage)

    def costs(self, since: date) -> Iterator[Billed]:
        query = {"starting_at": f"{since}T00:00:00Z", "group_by[]": ["description"]}
        for day, found in self._results("/v1/organizations/cost_report", query, _Page[_AnthropicCost]):
            cents = self._dollars(found.amount, found.currency)
            yield Billed(day, found.model or found.description or "other", cents / 100)


PROVIDERS: dict[str, type[Reports]] = {"openai": OpenAIReports, "anthropic": AnthropicReports}
