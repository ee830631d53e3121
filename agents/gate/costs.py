"""What a check holds, and what a record books."""

from msgspec import Struct, structs

from agents.gate.intake import Report
from agents.models import Session, Step
from brakeline.wire import Estimate, Usage
from ledger.budgets import Ask
from ledger.pricing.book import PriceBook

# Held for a model call that gives no figure of its own.
TYPICAL_INPUT_TOKENS = 2000
TYPICAL_OUTPUT_TOKENS = 1000

NO_ESTIMATE = Estimate()
_NO_USAGE = Usage()


class Bill(Struct):
    usage: Usage
    nanos: int
    basis: str
    discount_nanos: int = 0


def ask_for(
    prices: PriceBook,
    session: Session,
    kind: str,
    name: str,
    provider: str | None,
    estimate: Estimate,
    given_nanos: int | None,
    now_ms: int,
) -> Ask:
    input_tokens, output_tokens = estimate.input_tokens, estimate.max_output_tokens
    if given_nanos is not None:
        price = (lambda _: given_nanos) if estimate.can_clamp else None
        return Ask(given_nanos, input_tokens or 0, output_tokens or 0, price)
    if kind != "llm":
        return Ask(prices.tool_call(name, now_ms), input_tokens or 0, output_tokens or 0)
    memory = session.memory
    if input_tokens is None and output_tokens is None and memory.last_llm_nanos is not None:
        return Ask(memory.last_llm_nanos, session.context_tokens, memory.last_output_tokens)
    usage = Usage(
        input_tokens=(session.context_tokens or TYPICAL_INPUT_TOKENS) if input_tokens is None else input_tokens,
        cache_read_tokens=estimate.cache_read_tokens,
        cache_write_tokens=estimate.cache_write_tokens,
        cache_write_1h_tokens=estimate.cache_write_1h_tokens,
        output_tokens=TYPICAL_OUTPUT_TOKENS if output_tokens is None else output_tokens,
        service_tier=estimate.service_tier,
    )

    def price_of_output(tokens: int) -> int:
        return prices.model_call(name, provider, structs.replace(usage, output_tokens=tokens), now_ms).nanos

    nanos = prices.model_call(name, provider, usage, now_ms).nanos
    return Ask(nanos, usage.input_tokens, usage.output_tokens, price_of_output if estimate.can_clamp else None)


def bill_for(prices: PriceBook, session: Session, step: Step, report: Report) -> Bill:
    """The cost of a call that has ended. Where the record gives none, the step's hold stands as an estimate."""
    record = report.record
    basis = "estimated" if record.estimated else "reported"
    if not record.ran:
        return Bill(_NO_USAGE, 0, "reported")
    if report.cost_nanos is not None:
        return Bill(record.usage or _NO_USAGE, report.cost_nanos, basis)
    name, provider = record.name or step.name, record.provider or step.provider or None
    if usage := record.usage:
        if step.service_tier and not usage.service_tier:
            usage = structs.replace(usage, service_tier=step.service_tier)
        price = prices.model_call(name, provider, usage, step.started_ms)
        basis = "fallback" if price.fallback and not record.estimated else basis
        return Bill(usage, price.nanos, basis, price.discount_nanos)
    if record.status and record.status >= 400:
        return Bill(_NO_USAGE, 0, "reported")
    if step.kind != "llm" and not step.cost_given:
        return Bill(_NO_USAGE, prices.tool_call(name, step.started_ms), "reported")
    if step.checked and step.phase != "skipped":
        ask = Ask(step.cost_nanos, step.input_tokens, step.output_tokens)
    else:
        ask = ask_for(prices, session, step.kind, name, provider, NO_ESTIMATE, None, step.started_ms)
    return Bill(Usage(input_tokens=ask.input_tokens, output_tokens=ask.output_tokens), ask.nanos, "estimated")
