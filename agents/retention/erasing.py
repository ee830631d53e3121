"""Erases one tenant's arguments and results on request, whatever their age."""

from collections.abc import Iterator
from itertools import islice

from django.db import connection, transaction

from agents.models import Session, Step
from agents.retention.ageing import BATCH, drop_payloads, lock_tenant
from ledger import audit
from ledger.models import Tenant


def erase_payloads(tenant: Tenant, actor: str, reason: str) -> int:
    """Returns how many steps had one. The tenant's agents can go on meanwhile, and what they send later is kept."""
    erased, step_ids = 0, _step_ids(tenant)
    while batch := list(islice(step_ids, BATCH)):
        with transaction.atomic():
            lock_tenant(tenant.id)
            erased += drop_payloads(Step.objects.filter(id__in=batch))
    audit.log(actor, "tenant.erase", tenant.name, tenant_id=tenant.id, reason=reason, after={"steps": erased})
    return erased


def clear_journal() -> bool:
    """Whether SQLite's journal, which holds earlier forms of the rows, was emptied. A long read can prevent it."""
    with connection.cursor() as cursor:
        # Writers wait while a checkpoint waits, so each try is short.
        cursor.execute("PRAGMA busy_timeout = 200")
        return any(not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] for _ in range(25))


def _step_ids(tenant: Tenant) -> Iterator[int]:
    sessions = Session.objects.filter(tenant=tenant, last_seq__gt=0).order_by("id").values_list("id", flat=True)
    remaining = iter(list(sessions))
    while some := list(islice(remaining, BATCH)):
        yield from sorted(Step.objects.filter(session_id__in=some).values_list("id", flat=True))
