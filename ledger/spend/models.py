from django.db import models

from ledger import clock
from ledger.models import CORRECTION, Sums, Tenant
from ledger.rollups import Amounts, Slot
from ledger.spend.days import Days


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
    session_id = models.BigIntegerField(db_index=True)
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


class Repricing(models.Model):
    """A correction on its way. Its shares say how far the job has come, so any worker can go on with it."""

    class State(models.TextChoices):
        PREVIEWING = "previewing"
        PREVIEWED = "previewed"
        CONFIRMED = "confirmed"
        BOOKING = "booking"
        BOOKED = "booked"
        ABANDONED = "abandoned"
        FAILED = "failed"

    # The most urgent first.
    UNDER_WAY: tuple[str, ...] = (State.BOOKING, State.CONFIRMED, State.PREVIEWING)

    created_ms = models.BigIntegerField()
    actor = models.TextField()
    reason = models.TextField()
    # A model or tool, in any letter case; empty means all. So does no tenant.
    name = models.TextField()
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    first_day = models.DateField()
    last_day = models.DateField()
    apply = models.BooleanField()
    state = models.TextField(choices=State, default=State.PREVIEWING)
    # One more each time that it was confirmed too late.
    previews = models.IntegerField(default=1)
    # What the preview rests on: a digest of the prices, and the corrections up to this one.
    prices = models.TextField(default="")
    last_correction_id = models.BigIntegerField(default=0)

    @property
    def days(self) -> Days:
        return Days(self.first_day, self.last_day)


class Share(models.Model):
    """What a repricing does to one tenant's sessions, from the share before up to `last_session_id`."""

    repricing = models.ForeignKey(Repricing, models.CASCADE, related_name="shares")
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    correction = models.ForeignKey(Correction, models.PROTECT, null=True, db_index=False)
    last_session_id = models.BigIntegerField()
    calls = models.BigIntegerField(default=0)
    # Calls in the same days whose steps have aged out, and which keep their price.
    aged_out_calls = models.BigIntegerField(default=0)
    before_nanos = models.BigIntegerField(default=0)
    nanos = models.BigIntegerField(default=0)
    parts = models.IntegerField(default=0)
    # Those parts as JSON, until they are booked.
    changes = models.TextField(default="")
