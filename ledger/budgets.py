"""The one place that decides whether a call fits its budgets. Pure: scopes are data."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from brakeline.wire import Layer
from ledger import clock
from ledger.money import in_words

MIN_GRANT_TOKENS = 256


class Budget(Struct):
    """A cap on nano-dollars or tokens. `pinned` is the part of `held` that waiting cannot free."""

    layer: Layer
    rule: str
    title: str
    unit: Literal["nanos", "tokens"]
    cap: int
    spent: int
    held: int
    pinned: int = 0
    resets_ms: int | None = None
    # For a session's budget, that session's place in the lineage.
    owner: int | None = None

    @property
    def free(self) -> int:
        return max(0, self.cap - self.spent - self.held)

    def amount(self, units: int) -> str:
        return in_words(units) if self.unit == "nanos" else f"{units:,} tokens"

    def used_up(self) -> str:
        return f"{self.title} is used up: {self.amount(self.spent)} of {self.amount(self.cap)}.{self.reset()}"

    def reset(self) -> str:
        return "" if self.resets_ms is None else f" It resets at {clock.to_iso(self.resets_ms)}."


class Ask(Struct):
    """What a call wants to hold. `price_of_output` is set when the caller can accept fewer output tokens."""

    nanos: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    price_of_output: Callable[[int], int] | None = None

    def need(self, budget: Budget) -> int:
        return self.nanos if budget.unit == "nanos" else self.input_tokens + self.output_tokens

    def with_output(self, tokens: int) -> "Ask":
        assert self.price_of_output
        return Ask(self.price_of_output(tokens), self.input_tokens, tokens, self.price_of_output)


class Shortfall(Struct):
    """Why a call is not admitted. `trips` is False when the budget can still serve smaller or later calls."""

    verdict: Literal["wait", "stop"]
    budget: Budget
    message: str
    trips: bool = False


def admit(budgets: Sequence[Budget], ask: Ask) -> Ask | Shortfall:
    """The hold to grant, which is `ask` itself unless its output was clamped, or the reason for granting none."""
    for budget in budgets:
        if budget.spent >= budget.cap:
            return Shortfall("stop", budget, budget.used_up(), trips=True)
    for budget in budgets:
        need = ask.need(budget)
        if need and need > budget.cap - budget.spent - budget.pinned:
            clamped = _clamp(ask, budget)
            if clamped is None:
                return _too_large(budget, need)
            ask = clamped
    for budget in budgets:
        if ask.need(budget) > budget.free:
            held = budget.amount(budget.held)
            return Shortfall("wait", budget, f"{budget.title} has {held} on hold for calls in flight.")
    return ask


def _clamp(ask: Ask, budget: Budget) -> Ask | None:
    if not ask.price_of_output:
        return None
    choices = range(MIN_GRANT_TOKENS, ask.output_tokens)
    room = budget.cap - budget.spent - budget.pinned
    fitting = bisect_right(choices, room, key=lambda tokens: ask.with_output(tokens).need(budget))
    return ask.with_output(choices[fitting - 1]) if fitting else None


def _too_large(budget: Budget, need: int) -> Shortfall:
    left = budget.cap - budget.spent
    message = (
        f"{budget.title} has {budget.amount(left)} left of {budget.amount(budget.cap)}, "
        f"and this call needs {budget.amount(need)}."
    )
    if need <= left:
        pinned = budget.amount(budget.pinned)
        return Shortfall("stop", budget, f"{message} A parent's call that is waiting for this one holds {pinned}.")
    return Shortfall("stop", budget, message + budget.reset(), trips=2 * left <= budget.cap)
