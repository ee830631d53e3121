from django.db import models

from ledger import clock
from ledger.models import Tenant


class ClosedStatement(models.Model):
    """A tenant's month as it stood when it was closed. An open month has no row."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    month = models.TextField()
    timezone = models.TextField()
    closed_ms = models.BigIntegerField(default=clock.now_ms)
    closed_by = models.TextField()
    total_nanos = models.BigIntegerField()
    # The part of the total that belongs to earlier months.
    late_nanos = models.BigIntegerField()
    # A JSON array of `ledger.statements.months.Item`.
    items = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "month"], name="statement_per_month")]
        indexes = [models.Index(fields=["month", "tenant", "total_nanos"], name="statement_totals")]
