from django.db import models

from ledger import clock
from ledger.models import CORRECTION, Sums, Tenant
from ledger.rollups import Amounts, Slot


class Summary(Sums):
    """The rollups of one account in one day or month that share a value of one dimension.

    An account is a tenant's id, or `Counter.INSTALLATION` for all tenants. `value` is a JSON array of text.
    """

    account = models.BigIntegerField()
    dimension = models.TextField()
    period = models.TextField()
    key = models.BigIntegerField()
    value = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["account", "dimension", "period", "key"], name="summary_per_value")
        ]


class Correction(models.Model):
    """What repricing some days changed for one tenant. The steps keep the cost at which they were booked."""

    tenant = models.ForeignKey(Tenant, models.PROTECT)
    at_ms = models.BigIntegerField(default=clock.now_ms)
    actor = models.TextField()
    reason = models.TextField()
    # The model or tool that was repriced, or empty for all.
    name = models.TextField()
    first_day = models.DateField()
    last_day = models.DateField()
    nanos = models.BigIntegerField()


class CorrectionPart(models.Model):
    """A correction's share for the steps of one session in one rollup. It outlives those steps."""

    correction = models.ForeignKey(Correction, models.PROTECT, related_name="parts")
    session_id = models.BigIntegerField()
    hour_ms = models.BigIntegerField()
    day = models.TextField()
    # The shared counters go by UTC's days, which can change in the middle of a tenant's hour.
    utc_day_ms = models.BigIntegerField()
    pooled = models.BooleanField()
    agent = models.TextField()
    kind = models.TextField()
    name = models.TextField()
    provider = models.TextField()
    labels = models.TextField()
    fruitless = models.BooleanField()
    nanos = models.BigIntegerField()
    discount_nanos = models.BigIntegerField()

    def posting(self, tenant_id: int) -> tuple[Slot, Amounts]:
        dimensions = (self.agent, self.kind, self.name, self.provider, self.labels, CORRECTION)
        amounts = Amounts(
            cost_nanos=self.nanos, fruitless_nanos=self.nanos * self.fruitless, discount_nanos=self.discount_nanos
        )
        return Slot(tenant_id, self.hour_ms, self.day, *dimensions), amounts
