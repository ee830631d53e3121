"""A draft policy tried on stored sessions. The rows say how far the job has come, so any worker can go on with it."""

from django.db import models

from agents.models import Session
from ledger import clock
from ledger.models import Tenant


class Trial(models.Model):
    agent = models.TextField()
    # Set when the draft is this tenant's override.
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True)
    draft = models.JSONField()
    # The version that the draft was made from.
    based_on = models.IntegerField()
    # The current policy is the one of that moment: the versions with an id up to this.
    as_of_id = models.BigIntegerField()
    author = models.TextField()
    created_ms = models.BigIntegerField(default=clock.now_ms)
    worked_ms = models.BigIntegerField(default=0)
    finished_ms = models.BigIntegerField(null=True)
    failed = models.BooleanField(default=False)

    # Sessions are taken newest first. Those with ids from `oldest_id` to `next_id` remain.
    oldest_id = models.BigIntegerField()
    next_id = models.BigIntegerField()
    total = models.IntegerField()
    done = models.IntegerField(default=0)

    replayed = models.IntegerField(default=0)
    # Sessions whose steps are deleted, or that have too many sub-agents.
    left_out = models.IntegerField(default=0)
    # Replayed sessions in which some arguments or results have aged out, so that L1 saw less than it would have.
    aged = models.IntegerField(default=0)
    steps = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)


class Side(models.TextChoices):
    CURRENT = "current"
    DRAFT = "draft"


class Refusal(models.Model):
    """What one side refuses in a session and its sub-agents: the first refusal, and the sums of all."""

    trial = models.ForeignKey(Trial, models.CASCADE)
    side = models.TextField(choices=Side)
    # No constraint, so that old sessions can be deleted without a look at trials.
    session = models.ForeignKey(Session, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")
    # The session itself, or one of its sub-agents.
    caller_id = models.BigIntegerField()
    caller_key = models.TextField()
    seq = models.BigIntegerField()
    layer = models.TextField()
    message = models.TextField()
    # `skip`, or `stop` or `pause` if it came to that.
    ending = models.TextField(default="skip")
    calls = models.BigIntegerField(default=0)
    saved_nanos = models.BigIntegerField(default=0)
