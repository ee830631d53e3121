"""Sessions, their steps, and what governs them.

Change a session only through `agents.desk`, which takes its tenant's lock. The gate writes sessions, steps and events
in bulk, so they hold only integers, text, booleans and bytes. Only columns that rarely change are indexed.
"""

from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q

from agents.rules.memory import Memory
from agents.rules.policy import Limits
from ledger import clock
from ledger.models import Basis, Tenant

_decode_memory = msgspec.msgpack.Decoder(Memory).decode


class State(models.TextChoices):
    RUNNING = "running"
    PAUSED = "paused"
    STOPPED = "stopped"
    KILLED = "killed"
    FINISHED = "finished"


class Session(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    key = models.TextField()
    agent = models.TextField(default="default")
    # False while only a sub-agent has named the session: its own first request still fixes `agent` and `parent`.
    claimed = models.BooleanField(default=False)
    # Known only from traces, so no verdict or order reaches its agent.
    observed = models.BooleanField(default=False)
    parent = models.ForeignKey("self", models.PROTECT, null=True, db_index=False, related_name="children")
    # Levels of sub-agents beneath it.
    height = models.IntegerField(default=0)
    # A JSON object with sorted keys, or empty.
    labels = models.TextField(default="")
    turn = models.IntegerField(default=0)
    created_ms = models.BigIntegerField()
    last_seen_ms = models.BigIntegerField()
    # Seen lately, paused, or with a call in flight: the sessions that workers and the fleet page keep looking at.
    active = models.BooleanField(default=True)

    # `state` is `own_state`, unless an ancestor or a standing order halts the session. The next three say why.
    state = models.TextField(choices=State, default="running")
    layer = models.TextField(default="")
    rule = models.TextField(default="")
    reason = models.TextField(default="")
    own_state = models.TextField(choices=State, default="running")
    # When the last order or trip took effect, and when a reply first told the agent (zero until then).
    ordered_ms = models.BigIntegerField(default=0)
    order_seen_ms = models.BigIntegerField(default=0)
    # For the model, with the next verdict that it reads.
    note = models.TextField(default="")
    # Why the session must wrap up: tools are refused and one closing answer is allowed. Empty if it need not.
    wrap_up = models.TextField(default="")
    # An operator's limits, in place of the policy's.
    max_steps = models.BigIntegerField(null=True)
    max_tokens = models.BigIntegerField(null=True)
    max_cost_nanos = models.BigIntegerField(null=True)

    # These five include all sub-agents.
    steps = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    held_tokens = models.BigIntegerField(default=0)
    spent_nanos = models.BigIntegerField(default=0)
    held_nanos = models.BigIntegerField(default=0)

    # The `seq` of its latest step, skipped ones included.
    last_seq = models.BigIntegerField(default=0)
    last_name = models.TextField(default="")
    model = models.TextField(default="")
    # Input tokens of the latest model call.
    context_tokens = models.BigIntegerField(default=0)
    open_calls = models.IntegerField(default=0)
    # No open call is older than this.
    oldest_open_ms = models.BigIntegerField(default=0)
    # Calls in a row that made no progress.
    stall = models.IntegerField(default=0)
    # The percentage used of the limit that is nearest, and that limit's rule.
    pressure = models.IntegerField(default=0)
    pressure_rule = models.TextField(default="")
    # Its own spend, fading with a time constant of one minute, as of `last_seen_ms`: about dollars a minute.
    burn_nanos = models.BigIntegerField(default=0)
    steps_pruned = models.BooleanField(default=False)
    packed_memory = models.BinaryField(default=b"")

    # Not stored: `agents.config.Config.limits_of` works it out for the rules.
    limits: Limits

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "key"], name="session_per_tenant")]
        indexes = [
            models.Index(fields=["id"], condition=Q(active=True), name="session_active"),
            models.Index(fields=["parent"], condition=Q(parent__isnull=False), name="session_children"),
            models.Index(fields=["agent", "id"], name="session_by_agent"),
            models.Index(fields=["tenant", "id"], name="session_by_tenant"),
            models.Index(fields=["created_ms"], name="session_by_start"),
        ]

    def __str__(self) -> str:
        return self.key

    @cached_property
    def memory(self) -> Memory:
        return _decode_memory(self.packed_memory) if self.packed_memory else Memory()

    @property
    def label_map(self) -> dict[str, str]:
        return msgspec.json.decode(self.labels, type=dict[str, str]) if self.labels else {}


class Phase(models.TextChoices):
    RUNNING = "running"
    DONE = "done"
    EXPIRED = "expired"
    SKIPPED = "skipped"


class Step(models.Model):
    """A call that was allowed, reported or skipped. While it runs, its tokens and cost are its hold."""

    session = models.ForeignKey(Session, models.CASCADE, db_index=False, db_constraint=False)
    # From 1 within the session.
    seq = models.BigIntegerField()
    key = models.TextField()
    turn = models.IntegerField(default=0)
    kind = models.TextField()
    name = models.TextField()
    provider = models.TextField(default="")
    method = models.TextField(default="")
    path = models.TextField(default="")
    role = models.TextField(default="")
    labels = models.TextField(default="")
    trace_id = models.TextField(default="")
    # `args` and `result` are redacted, bounded JSON text, or empty when unknown or aged out.
    args = models.TextField(default="")
    digest = models.TextField(default="")
    # Equal for equal calls, and for equal results; zero when the content is unknown.
    call_hash = models.BigIntegerField(default=0)
    packed_call = models.BinaryField(default=b"")
    # False for a call that was reported without asking first.
    checked = models.BooleanField(default=True)

    # What the verdict said: a hint, a skip, or in shadow mode the verdict that it would have been.
    layer = models.TextField(default="")
    rule = models.TextField(default="")
    message = models.TextField(default="")
    shadow = models.TextField(default="")
    # An operator's note that went to the model with this verdict.
    note = models.TextField(default="")
    max_output_tokens = models.BigIntegerField(null=True)

    # Where its money is booked: the tenant's hour and day when it began, and whether the shared pool pays too.
    started_ms = models.BigIntegerField()
    hour_ms = models.BigIntegerField()
    day = models.TextField()
    pooled = models.BooleanField(default=False)

    phase = models.TextField(choices=Phase, default="running")
    ran = models.BooleanField(default=True)
    result = models.TextField(default="")
    result_digest = models.TextField(default="")
    result_hash = models.BigIntegerField(default=0)
    empty = models.BooleanField(default=False)
    useful = models.BooleanField(null=True)
    error = models.BooleanField(default=False)
    status = models.IntegerField(null=True)
    duration_ms = models.BigIntegerField(null=True)
    # Calls in a row without progress, up to and including this one.
    stall = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    cache_write_1h_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    reasoning_tokens = models.BigIntegerField(default=0)
    service_tier = models.TextField(default="")
    cost_nanos = models.BigIntegerField(default=0)
    # The list price less the cost, where a price of this installation applied.
    discount_nanos = models.BigIntegerField(default=0)
    # True when the caller named the cost, so that no price applies.
    cost_given = models.BooleanField(default=False)
    basis = models.TextField(choices=Basis, default="estimated")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "key"], name="step_per_key"),
            models.UniqueConstraint(fields=["session", "seq"], name="step_per_seq"),
        ]

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class EventKind(models.TextChoices):
    TRIP = "trip", "A breaker stopped or paused the session"
    REFUSAL = "refusal", "A call was refused and the session left as it was"
    SHADOW = "shadow", "A breaker would have tripped"
    ORDER = "order", "An operator or a rule acted"


class Event(models.Model):
    """Something on a session's timeline that is not a step. For an order, `rule` is the action."""

    session = models.ForeignKey(Session, models.CASCADE)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    at_ms = models.BigIntegerField(db_index=True)
    after_seq = models.BigIntegerField()
    kind = models.TextField(choices=EventKind)
    layer = models.TextField()
    rule = models.TextField()
    message = models.TextField()
    actor = models.TextField(default="")


class Backlog(models.Model):
    """Sessions that changed in one transaction and that no worker has evaluated yet."""

    at_ms = models.BigIntegerField()
    # A JSON array.
    session_ids = models.TextField()


class PolicyVersion(models.Model):
    """One saved form of an agent's policy, or of its override for one tenant. `document` holds what was stated."""

    agent = models.TextField()
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    version = models.IntegerField()
    document = models.JSONField()
    current = models.BooleanField(default=True)
    author = models.TextField()
    comment = models.TextField(default="")
    created_ms = models.BigIntegerField(default=clock.now_ms)

    class Meta:
        indexes = [models.Index(fields=["agent", "version"], name="policy_history")]


class Action(models.TextChoices):
    PAUSE = "pause"
    KILL = "kill"
    CAP = "cap"
    NOTE = "note"


class StandingOrder(models.Model):
    """An order for every session, present or future, that matches all the conditions that are set."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    agent = models.TextField(default="")
    label_key = models.TextField(default="")
    label_value = models.TextField(default="")

    action = models.TextField(choices=Action)
    max_steps = models.BigIntegerField(null=True)
    max_tokens = models.BigIntegerField(null=True)
    max_cost_nanos = models.BigIntegerField(null=True)
    note = models.TextField(default="")

    author = models.TextField()
    reason = models.TextField(default="")
    created_ms = models.BigIntegerField(default=clock.now_ms)
    lifted_ms = models.BigIntegerField(null=True)

    def covers(self, session: Session) -> bool:
        return (
            self.tenant_id in (None, session.tenant_id)
            and self.agent in ("", session.agent)
            and (not self.label_key or session.label_map.get(self.label_key) == self.label_value)
        )


class KeyRole(models.TextChoices):
    AGENT = "agent"
    ADMIN = "admin"
    METRICS = "metrics"


class ApiKey(models.Model):
    name = models.TextField(default="")
    role = models.TextField(choices=KeyRole)
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    # The key's first characters, to tell keys apart. The rest is kept only as a hash.
    prefix = models.TextField()
    sha256 = models.TextField(unique=True)
    created_by = models.TextField(default="")
    created_ms = models.BigIntegerField(default=clock.now_ms)
    # To the minute.
    last_used_ms = models.BigIntegerField(null=True)
    revoked_ms = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return f"key {self.name or self.prefix}"
