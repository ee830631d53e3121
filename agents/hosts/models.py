from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q

from agents.rules.traffic.state import Traffic
from ledger.models import Tenant

_decode_traffic = msgspec.msgpack.Decoder(Traffic).decode


class Scope(models.TextChoices):
    HOST = "host", "A host that a tenant's agents call"
    SHARED = "shared", "A host, for all tenants together"
    SERVICE = "service", "Each caller of a service"
    KEY = "key", "A key of Brakeline's API"


class Limit(models.Model):
    """`name` is a host or a pattern, a service, or a key's id. A host's limit with no tenant is each tenant's."""

    scope = models.TextField(choices=Scope)
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True)
    name = models.TextField()
    document = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["scope", "tenant", "name"], name="limit_per_tenant"),
            models.UniqueConstraint(fields=["scope", "name"], condition=Q(tenant=None), name="limit_for_all"),
        ]


class Meter(models.Model):
    """The traffic under one limit. Write it under its account's lock: the tenant's, or the shared one."""

    SHARED = 0

    # A tenant's id, or `SHARED`.
    account = models.BigIntegerField()
    # `host`, `tool`, `service` or `key`.
    kind = models.TextField()
    name = models.TextField()
    # A session's id or a service's caller, and a heavy endpoint. Both are empty for the whole.
    caller = models.TextField(default="")
    endpoint = models.TextField(default="")

    # Copied out of `traffic`, to sort and filter by.
    last_ms = models.BigIntegerField(default=0)
    day = models.TextField(default="")
    used = models.BigIntegerField(default=0)
    refused = models.BigIntegerField(default=0)
    failing = models.BooleanField(default=False)
    packed_traffic = models.BinaryField(default=b"")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["account", "kind", "name", "caller", "endpoint"], name="meter_per_limit")
        ]
        indexes = [
            models.Index(fields=["kind"], condition=Q(failing=True), name="meter_failing"),
            models.Index(fields=["kind", "account"], condition=Q(caller="", endpoint=""), name="meter_whole"),
        ]

    @cached_property
    def traffic(self) -> Traffic:
        return _decode_traffic(self.packed_traffic) if self.packed_traffic else Traffic()
