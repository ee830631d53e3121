"""What the demo's agents do. A script is a series of calls, each with the result that it will get."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from brakeline.wire import Estimate, Kind, Usage


@dataclass(frozen=True)
class Call:
    kind: Kind
    name: str
    seconds: float
    args: Any = None
    result: Any = None
    usage: Usage | None = None
    status: int | None = None
    new_turn: bool = False
    path: str | None = None
    retry_after_ms: int | None = None

    @property
    def options(self) -> dict[str, Any]:
        estimate = Estimate(input_tokens=self.usage.input_tokens) if self.usage else None
        return {"args": self.args, "estimate": estimate, "method": self.path and "GET", "path": self.path}

    @property
    def outcome(self) -> dict[str, Any]:
        return {
            "result": self.result,
            "usage": self.usage,
            "status": self.status,
            "retry_after_ms": self.retry_after_ms,
        }


Script = Callable[[Random], Iterator[Call]]

_ARTICLES = {
    "change the billing address": "Open Settings, then Billing, and edit the address. It applies to the next invoice.",
    "refund for a damaged item": "Send a photo within 14 days. The money goes back to the original payment method.",
    "delivery times abroad": "Parcels reach most countries in five to nine working days, plus any time at customs.",
    "cancel a subscription": "A plan can be cancelled at any time and runs until the end of the paid period.",
    "reset two-factor sign-in": "Use a recovery code, or ask the account's owner to send a new enrolment link.",
    "combine two orders": "Orders that have not been packed can be merged from the order page.",
}
_SOURCES = {
    "battery recycling rates in Europe": "Collection has risen for six years, though lithium recovery still lags.",
    "cost of grid storage per kWh": "Installed prices fell by about a third, led by iron phosphate cells.",
    "sodium-ion production capacity": "Announced plants far exceed the lines that are running today.",
    "second-life uses for car packs": "Pilot sites report that testing each module is the largest expense.",
    "cobalt supply concentration": "One country mines most of it, and another refines three quarters.",
}
_CLAUSES = {
    "freight": "The carrier's liability is limited to the declared value of each consignment.",
    "hosting": "Service credits start when monthly availability falls below 99.9 per cent.",
    "lease": "Rent is reviewed every third year, and never falls below the amount first agreed.",
    "licence": "Neither party may assign this agreement without the other's written consent.",
    "supply": "Orders placed after the fifteenth are delivered in the following month.",
}
_FILES = ["invoice.py", "tax.py", "rounding.py", "currency.py", "discounts.py", "totals.py", "export.py"]
_REWORDINGS = ["退款政策", "如何申请退款", "退款流程是什么", "订单退款规定", "售后退款说明", "怎样退钱", "退货退款条件"]
_QUALIFIERS = ["", " 详细", " 最新", " 官方", " 常见问题", " 步骤", " 帮助中心", " 2027", " 指南", " 说明文档"]
_REGIONS = ["Northern", "Coastal", "Central", "Highland", "Eastern", "Lakeside", "Southern"]


def _think(choose: Random, model: str, context: int, new_turn: bool = False) -> Call:
    usage = Usage(input_tokens=context, cache_read_tokens=context // 2048 * 1024, output_tokens=choose.randint(60, 420))
    return Call("llm", model, choose.uniform(1.2, 4), usage=usage, new_turn=new_turn)


def _get(
    host: str, url: str, seconds: float, result: Any, status: int = 200, retry_after_ms: int | None = None
) -> Call:
    path = url.partition("?")[0]
    return Call("http", host, seconds, {"url": url}, result, status=status, path=path, retry_after_ms=retry_after_ms)


def support_chat(choose: Random) -> Iterator[Call]:
    context = choose.randint(1100, 1900)
    for question in choose.sample(sorted(_ARTICLES), choose.randint(1, 3)):
        yield _think(choose, "gpt-4o-mini", context, new_turn=True)
        found = {"results": [{"title": question.capitalize(), "text": _ARTICLES[question]}], "total": 1}
        yield Call("tool", "search_kb", choose.uniform(0.2, 0.9), {"query": question}, found, status=200)
        if choose.random() < 0.5:
            number = choose.randint(10_000, 99_999)
            order = {"order": number, "state": choose.choice(["packed", "shipped", "delivered"])}
            yield Call("tool", "lookup_order", choose.uniform(0.1, 0.5), {"order": number}, order, status=200)
        context += choose.randint(300, 700)
        yield _think(choose, "gpt-4o-mini", context)


def research(choose: Random) -> Iterator[Call]:
    context = choose.randint(2500, 4000)
    for topic in choose.sample(sorted(_SOURCES), choose.randint(3, 5)):
        yield _think(choose, "claude-sonnet-4-5", context)
        path = f"/reports/{topic.replace(' ', '-').lower()}"
        yield Call("tool", "web_search", choose.uniform(0.5, 1.5), {"query": topic}, [{"path": path}], status=200)
        yield _get("library.example", path, choose.uniform(0.3, 2), _SOURCES[topic])
        context += choose.randint(3000, 7000)
    yield _think(choose, "claude-sonnet-4-5", context)


def coding(choose: Random) -> Iterator[Call]:
    context, files = choose.randint(6000, 9000), choose.sample(_FILES, choose.randint(2, 5))
    for fixed, name in enumerate(files, start=1):
        path, function = f"billing/{name}", name.removesuffix(".py")
        yield _think(choose, "gpt-4.1", context)
        yield Call("tool", "read_file", 0.1, {"path": path}, f"def {function}(amount):\n    return float(amount)\n")
        yield _think(choose, "gpt-4.1", context + 1500)
        yield Call("tool", "edit_file", 0.1, {"path": path, "old": "float(amount)", "new": "Decimal(amount)"}, "ok")
        left = len(files) - fixed
        yield Call("tool", "run_tests", choose.uniform(2, 6), {"path": "tests"}, f"{left} failed, {40 - left} passed")
        context += choose.randint(2500, 5000)
    yield _think(choose, "gpt-4.1", context)


def contract_review(choose: Random) -> Iterator[Call]:
    """Few calls on long documents: where most of a tenant's money goes."""
    for subject in choose.sample(sorted(_CLAUSES), choose.randint(3, 5)):
        document = {"document": f"contracts/{subject}-{choose.randint(100, 999)}.pdf"}
        yield Call("tool", "read_document", choose.uniform(0.4, 1.2), document, _CLAUSES[subject], status=200)
        usage = Usage(input_tokens=choose.randint(115_000, 155_000), output_tokens=choose.randint(1500, 4000))
        yield Call("llm", "claude-opus-4-5", choose.uniform(8, 20), usage=usage)


def reworded_search(choose: Random) -> Iterator[Call]:
    """Finds nothing, rewords the query and tries again, with the whole history in every model call."""
    for attempt in count():
        usage = Usage(input_tokens=1500 + 100 * attempt, output_tokens=50)
        yield Call("llm", "gpt-4o", choose.uniform(1.2, 2.6), usage=usage)
        qualifier, wording = divmod(attempt, len(_REWORDINGS))
        query = _REWORDINGS[wording] + _QUALIFIERS[qualifier % len(_QUALIFIERS)]
        yield Call("tool", "search_kb", 0.2, {"query": query}, {"results": [], "total": 0}, status=200)


def polite_flood(choose: Random) -> Iterator[Call]:
    """Pages through a public API without end, one request every 1.2 seconds. A 429 does not put it off."""
    for page in count(1):
        url = f"/v1/census?page={page}"
        if page % 9 == 0:
            yield _get("statistics.example", url, 1.2, {"error": "Too many requests"}, 429, retry_after_ms=2000)
        rows = [{"region": region, "households": choose.randint(1000, 90_000)} for region in choose.sample(_REGIONS, 3)]
        yield _get("statistics.example", url, 1.2, {"rows": rows})
