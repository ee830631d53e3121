from django.db import models


class Mark(models.Model):
    """Something known of a trace, whose spans may come in any batch and to any process.

    Write it under the tenant's lock. `agents.otlp.marks` and `siblings` list the kinds of `name`.
    """

    tenant_id = models.BigIntegerField()
    trace_id = models.TextField()
    name = models.TextField()
    # The keys of a session, and of a step whose cost is only an estimate. Either may be empty.
    session = models.TextField(default="")
    step = models.TextField(default="")
    at_ms = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant_id", "trace_id", "name"], name="mark_per_trace")]
