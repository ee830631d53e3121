"""Alerts and their way out. All of it is in the database, so neither a crash nor an emptied Redis loses one."""

import uuid

from django.db import models
from django.db.models import Q

from ledger import clock
from ledger.models import Tenant


class Severity(models.IntegerChoices):
    INFO = 1
    WARNING = 2
    CRITICAL = 3


class Rule(models.TextChoices):
    TRIP = "trip", "Breaker tripped"
    UNSTOPPED = "unstopped", "Trip that stopped nothing"
    NEAR_LIMIT = "near_limit", "Near a limit"
    CAP = "cap", "Spending cap"
    HOST = "host", "Daily requests to a host"
    REFUSAL = "refusal", "Calls refused"
    STEPS = "steps", "Step threshold"
    TOKENS = "tokens", "Token threshold"
    COST = "cost", "Dollar threshold"
    FAILURES = "failures"
    SILENCE = "silence"
    CADENCE = "cadence", "Machine-regular pace"
    CONTEXT = "context"
    SPEND_SURGE = "spend_surge", "Spend surge"
    TOKEN_SURGE = "token_surge", "Tokens per call"
    UNPRICED = "unpriced", "Unpriced model"
    PROVIDER_GAP = "provider_gap", "Spend missing from the ledger"


class Status(models.TextChoices):
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"
    RESOLVED = "resolved"


class Ending(models.TextChoices):
    """How a destination can be told that an alert is resolved."""

    MESSAGE = "message"
    INCIDENT = "incident"
    NONE = "none"


class Alert(models.Model):
    # A hash of what is wrong, or null once that has passed. Until then, even if resolved, it raises no other alert.
    cause = models.TextField(unique=True, null=True, blank=True)
    rule = models.TextField(choices=Rule)
    severity = models.IntegerField(choices=Severity)
    # Null when it concerns several tenants, or the installation.
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    agent = models.TextField(default="")
    # No foreign key: an alert outlives its session.
    session_id = models.BigIntegerField(null=True, db_index=True)
    session_key = models.TextField(default="")

    title = models.TextField()
    detail = models.TextField()
    # The money at stake, and a sentence that says what it is.
    nanos = models.BigIntegerField(default=0)
    stake = models.TextField(default="")
    # What its rule asks for, and a sentence that says what was done.
    action = models.TextField(default="notify")
    outcome = models.TextField(default="")

    raised_ms = models.BigIntegerField()
    # When a watcher last found the cause, for rules that notice it passing.
    seen_ms = models.BigIntegerField()
    routed = models.BooleanField(default=False)
    muted = models.BooleanField(default=False)
    status = models.TextField(choices=Status, default="open")
    # Empty when the cause passed by itself.
    handled_by = models.TextField(default="")
    handled_ms = models.BigIntegerField(null=True)
    # Resolved, and its destinations are yet to be owed that news.
    newly_resolved = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=Q(routed=False), name="alert_unrouted"),
            models.Index(fields=["id"], condition=Q(newly_resolved=True), name="alert_newly_resolved"),
            models.Index(fields=["rule"], condition=Q(cause__isnull=False), name="alert_standing"),
            models.Index(fields=["status", "severity", "id"], name="alert_by_status"),
        ]


class Intervention(models.Model):
    """An alert's action that is still to be applied to one session."""

    alert = models.ForeignKey(Alert, models.CASCADE)
    session_id = models.BigIntegerField()


class Mute(models.Model):
    """Keeps one rule's alerts for one tenant and agent from being sent. They are still listed and still act."""

    rule = models.TextField(choices=Rule)
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    agent = models.TextField(default="")
    # So that muting a cap's warning does not hide its being reached.
    severity = models.IntegerField(choices=Severity)
    until_ms = models.BigIntegerField()
    author = models.TextField()


class Destination(models.Model):
    name = models.TextField()
    # Such as "Slack". With the name, all that is ever shown of the address.
    service = models.TextField()
    sealed_url = models.TextField()
    # Set for a signed webhook, empty for a service that Apprise speaks to.
    sealed_secret = models.TextField(default="")
    # None means every tenant, and the installation's own alerts.
    tenants = models.ManyToManyField(Tenant, blank=True)
    min_severity = models.IntegerField(choices=Severity, default=Severity.WARNING)
    wants_resolutions = models.BooleanField(default=True)
    ending = models.TextField(choices=Ending, default="message")
    # Where its admin reached the console, for links when no public address is set.
    console_url = models.TextField(default="")

    passed_test_ms = models.BigIntegerField(null=True)
    delivered_ms = models.BigIntegerField(null=True)
    # Why the latest attempt failed, or empty.
    error = models.TextField(default="")
    # A sender has it until then. If that sender dies, another takes over.
    leased_until_ms = models.BigIntegerField(default=0)


class Delivery(models.Model):
    """One message to one destination: an alert, a digest or a resolution. Every attempt has the same id and payload."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    destination = models.ForeignKey(Destination, models.CASCADE, db_index=False)
    severity = models.IntegerField(choices=Severity)
    digest = models.BooleanField(default=False)
    resolution = models.BooleanField(default=False)
    payload = models.JSONField()
    created_ms = models.BigIntegerField(default=clock.now_ms)
    state = models.TextField(choices=State, default="pending")
    attempts = models.IntegerField(default=0)
    next_try_ms = models.BigIntegerField()
    error = models.TextField(default="")

    class Meta:
        indexes = [
            models.Index(fields=["destination", "created_ms"], name="delivery_by_time"),
            models.Index(fields=["next_try_ms"], condition=Q(state="pending"), name="delivery_pending"),
        ]


class Notice(models.Model):
    """An alert that is owed to a destination. It has no delivery while it waits for a digest."""

    alert = models.ForeignKey(Alert, models.CASCADE)
    destination = models.ForeignKey(Destination, models.CASCADE)
    delivery = models.ForeignKey(Delivery, models.CASCADE, null=True)
    # From when the alert is resolved until the message that says so is stored.
    owed_resolution = models.BooleanField(default=False)
    resolution = models.ForeignKey(Delivery, models.SET_NULL, null=True, related_name="+")

    class Meta:
        indexes = [
            models.Index(fields=["destination"], condition=Q(delivery=None), name="notice_waiting"),
            models.Index(fields=["destination"], condition=Q(owed_resolution=True), name="notice_owed_resolution"),
        ]


class SharedRules(models.Model):
    """What the installation, or one tenant, states about the rules that belong to no agent."""

    tenant = models.OneToOneField(Tenant, models.PROTECT, null=True)
    document = models.JSONField()


class Progress(models.Model):
    """The one row that says how far the watchers have read the events. It is also the workers' pulse."""

    event_id = models.BigIntegerField(default=0)
    # Lower ids that had not committed when they were passed, each with the time that happened.
    missing = models.JSONField(default=list)
    read_ms = models.BigIntegerField()


class Sample(models.Model):
    """The latest hours' rollups at one moment. The difference of two is what was spent between them."""

    at_ms = models.BigIntegerField(db_index=True)
    packed = models.BinaryField()


class History(models.Model):
    """The one row that sums the week of rollups before `until_ms`, so that they are read once an hour."""

    until_ms = models.BigIntegerField()
    packed = models.BinaryField()


class GateCount(models.Model):
    """One of the gate's counts since installation, summed over all processes."""

    name = models.TextField(unique=True)
    total = models.BigIntegerField(default=0)
