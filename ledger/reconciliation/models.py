from datetime import date

from django.db import models


class Connection(models.Model):
    """One provider's key, unless the environment has it, and how pulling its reports is going."""

    provider = models.TextField(unique=True)
    sealed_key = models.TextField(default="")
    # The earliest day that was ever pulled.
    first_day = models.DateField(default=date.max)
    usage_pulled_ms = models.BigIntegerField(default=0)
    costs_pulled_ms = models.BigIntegerField(default=0)
    next_try_ms = models.BigIntegerField(default=0)
    # Someone asked for both reports in full.
    wanted = models.BooleanField(default=True)
    error = models.TextField(default="")


class ReportLine(models.Model):
    """What a provider reported for one UTC day and model. Usage is priced by the price book; costs are its own."""

    class Report(models.TextChoices):
        USAGE = "usage"
        # Usage that the provider's cost report is documented to leave out.
        UNBILLED_USAGE = "unbilled_usage"
        COST = "cost"

    provider = models.TextField()
    report = models.TextField(choices=Report)
    day = models.DateField()
    item = models.TextField()
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    nanos = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["provider", "day"], name="report_by_day")]
