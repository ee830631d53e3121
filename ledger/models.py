"""Tenants and their money. The gate writes these tables in bulk, so they hold only integers, text and booleans."""

from django.db import models

from ledger import clock
from ledger.money import NANOS_PER_USD

DEFAULT_DAILY_CAP_NANOS = 20 * NANOS_PER_USD
DEFAULT_POOL_CAP_NANOS = 200 * NANOS_PER_USD
# The basis of rollups that hold price corrections. No step has it.
CORRECTION = "correction"


class Basis(models.TextChoices):
    """How an amount was arrived at."""

    REPORTED = "reported"
    ESTIMATED = "estimated"
    FALLBACK = "fallback", "Fallback price"


class Installation(models.Model):
    """The one row of installation-wide settings. Its days and months are UTC's."""

    # Changes with anything that processes keep in memory: keys, policies, prices, standing orders, this row.
    revision = models.BigIntegerField(default=0)
    daily_cap_nanos = models.BigIntegerField(null=True)
    monthly_cap_nanos = models.BigIntegerField(null=True)
    # For all the tenants that no admin has set up, together, each day.
    pool_cap_nanos = models.BigIntegerField(default=DEFAULT_POOL_CAP_NANOS)


class Tenant(models.Model):
    name = models.TextField(unique=True)
    timezone = models.TextField(default="UTC")
    daily_cap_nanos = models.BigIntegerField(default=DEFAULT_DAILY_CAP_NANOS)
    monthly_cap_nanos = models.BigIntegerField(null=True)
    # A temporary raise is added to both caps until it lapses.
    raise_nanos = models.BigIntegerField(default=0)
    raise_until_ms = models.BigIntegerField(default=0)
    # Never goes back to False. Until it is True, the tenant also spends from the shared pool.
    set_up = models.BooleanField(default=False)
    created_ms = models.BigIntegerField(default=clock.now_ms)

    def __str__(self) -> str:
        return self.name

    def caps_nanos(self, now_ms: int) -> tuple[int, int | None]:
        """The daily and monthly caps in force, with any temporary raise."""
        extra = self.raise_nanos if now_ms < self.raise_until_ms else 0
        return self.daily_cap_nanos + extra, None if self.monthly_cap_nanos is None else self.monthly_cap_nanos + extra


class Counter(models.Model):
    """What one account has spent and holds in one day or month. An account is a tenant's id, or a shared one."""

    INSTALLATION = 0
    POOL = -1

    account = models.BigIntegerField()
    period = models.TextField()
    spent_nanos = models.BigIntegerField(default=0)
    held_nanos = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["period", "account"], name="counter_per_period")]


class Sums(models.Model):
    calls = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)
    fruitless_calls = models.BigIntegerField(default=0)
    fruitless_nanos = models.BigIntegerField(default=0)
    discount_nanos = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class Rollup(Sums):
    """The sum of the booked steps that share a tenant, a local hour and the dimensions below."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    hour_ms = models.BigIntegerField()
    # A hash of the dimensions, which together could be too long for an index.
    key = models.BigIntegerField()

    day = models.TextField()
    agent = models.TextField()
    kind = models.TextField()
    name = models.TextField()
    provider = models.TextField()
    labels = models.TextField()
    basis = models.TextField(choices=[*Basis.choices, (CORRECTION, "Correction")])

    # The part of each amount that the summaries already hold. Whatever changes an amount thereby queues the row.
    folded_calls = models.BigIntegerField(db_default=0)
    folded_input_tokens = models.BigIntegerField(db_default=0)
    folded_cache_read_tokens = models.BigIntegerField(db_default=0)
    folded_cache_write_tokens = models.BigIntegerField(db_default=0)
    folded_output_tokens = models.BigIntegerField(db_default=0)
    folded_cost_nanos = models.BigIntegerField(db_default=0)
    folded_fruitless_calls = models.BigIntegerField(db_default=0)
    folded_fruitless_nanos = models.BigIntegerField(db_default=0)
    folded_discount_nanos = models.BigIntegerField(db_default=0)
    unfolded = models.GeneratedField(
        expression=~models.Q(**{field.name: models.F(f"folded_{field.name}") for field in Sums._meta.fields}),
        output_field=models.BooleanField(),
        db_persist=True,
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "hour_ms", "key"], name="rollup_per_hour")]
        indexes = [
            models.Index(fields=["hour_ms"], name="rollup_by_hour"),
            models.Index(fields=["id"], condition=models.Q(unfolded=True), name="rollup_unfolded"),
        ]


class AuditEntry(models.Model):
    """One action by a person, a key or a rule."""

    at_ms = models.BigIntegerField(default=clock.now_ms)
    actor = models.TextField()
    action = models.TextField()
    target = models.TextField()
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    session_id = models.BigIntegerField(null=True, db_index=True)
    reason = models.TextField(default="")
    before = models.JSONField(default=dict)
    after = models.JSONField(default=dict)
