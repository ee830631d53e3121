"""An override as people state it, in the API, the console and spreadsheets."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from brakeline import wire
from ledger.errors import Refused

TOKEN_RATES = ("input", "cache_read", "cache_write", "cache_write_1h", "output", "reasoning")
AMOUNT_FIELDS = (*(f"{rate}_usd" for rate in TOKEN_RATES), "per_call_usd", "discount_percent")
MAX_PRICE_USD = 1_000_000
MAX_DECIMALS = 12


class Terms(wire.Sent, kw_only=True):
    """Token rates are dollars per million. A name that ends in `*` covers every name that starts so.

    A model has either rates of its own or `discount_percent` off the list prices. A tool has `per_call_usd`.
    """

    name: wire.Id
    kind: Literal["model", "tool"] = "model"
    provider: wire.ShortText = ""
    service_tier: wire.ShortText = ""
    above_input_tokens: Annotated[int, Meta(ge=0, le=wire.MAX_CALL_TOKENS)] = 0
    starts_on: date | None = None
    ends_on: date | None = None
    input_usd: Decimal | None = None
    cache_read_usd: Decimal | None = None
    cache_write_usd: Decimal | None = None
    cache_write_1h_usd: Decimal | None = None
    output_usd: Decimal | None = None
    reasoning_usd: Decimal | None = None
    per_call_usd: Decimal | None = None
    discount_percent: Decimal | None = None
    note: wire.ShortText = ""

    @property
    def amounts(self) -> dict[str, Decimal]:
        return {name: amount for name in AMOUNT_FIELDS if (amount := getattr(self, name)) is not None}

    def covers(self, day: date) -> bool:
        return (self.starts_on or date.min) <= day <= (self.ends_on or date.max)

    def validate(self) -> None:
        for name in ("name", "provider", "service_tier", "note"):
            if "\0" in getattr(self, name):
                raise Refused("Text cannot hold the character U+0000.", name)
        if not self.name.strip() or (self.name.strip() == "*" and not self.provider.strip()):
            raise Refused("Give a name. A lone * needs a provider, and covers all its models.", "name")
        if self.starts_on and self.ends_on and self.ends_on < self.starts_on:
            raise Refused("The last day is before the first.", "ends_on")
        for name, amount in self.amounts.items():
            most = 100 if name == "discount_percent" else MAX_PRICE_USD
            if not amount.is_finite() or not 0 <= amount <= most:
                raise Refused(f"Give a number from 0 to {most:,}.", name)
            if amount != round(amount, MAX_DECIMALS):
                raise Refused(f"Give at most {MAX_DECIMALS} decimals.", name)
        if self.kind == "tool":
            self._validate_tool()
        else:
            self._validate_model()

    def _validate_tool(self) -> None:
        for name in ("provider", "service_tier", "above_input_tokens", *self.amounts):
            if name != "per_call_usd" and getattr(self, name):
                raise Refused("A tool has only a price per call.", name)
        if self.per_call_usd is None:
            raise Refused("Give the tool's price per call.", "per_call_usd")

    def _validate_model(self) -> None:
        given = self.amounts.keys()
        if "discount_percent" in given:
            if len(given) > 1:
                raise Refused("Give either a discount or prices, not both.", "discount_percent")
        elif given != {"per_call_usd"}:
            for name in ("input_usd", "output_usd"):
                if name not in given:
                    raise Refused("Give both the input and the output price; write 0 for what is free.", name)
