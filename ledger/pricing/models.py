from datetime import date
from decimal import Decimal

from django.db import models

from ledger.pricing.terms import Terms

ALWAYS = date(1970, 1, 1)


class PriceOverride(models.Model):
    """A price of this installation, from `starts_on` until a later one starts or `ends_on` has passed, in UTC.

    `rates` holds dollars as decimal strings, because SQLite would keep a decimal column as a float.
    """

    class Kind(models.TextChoices):
        MODEL = "model"
        TOOL = "tool"

    kind = models.CharField(max_length=8, choices=Kind, default=Kind.MODEL)
    name = models.CharField(max_length=200)
    provider = models.CharField(max_length=200, blank=True)
    service_tier = models.CharField(max_length=200, blank=True)
    above_input_tokens = models.PositiveIntegerField(default=0)
    starts_on = models.DateField(default=ALWAYS)
    ends_on = models.DateField(null=True, blank=True)
    rates = models.JSONField(default=dict)
    note = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["kind", "name", "provider", "service_tier", "above_input_tokens", "starts_on"],
                name="one_price_per_start",
            )
        ]

    @property
    def terms(self) -> Terms:
        return Terms(
            kind="tool" if self.kind == self.Kind.TOOL else "model",
            name=self.name,
            provider=self.provider,
            service_tier=self.service_tier,
            above_input_tokens=self.above_input_tokens,
            starts_on=None if self.starts_on == ALWAYS else self.starts_on,
            ends_on=self.ends_on,
            note=self.note,
            **{name: Decimal(amount) for name, amount in self.rates.items()},
        )


class PriceList(models.Model):
    """List prices that an admin downloaded, kept here so that every process uses the same."""

    as_of = models.DateField()
    digest = models.CharField(max_length=64)
    document = models.BinaryField()
