from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ledger.models import AuditEntry


class Change(NamedTuple):
    target: str
    before: Mapping[str, object]
    after: Mapping[str, object]
    tenant_id: int | None = None


def log(
    actor: str,
    action: str,
    target: str,
    *,
    tenant_id: int | None = None,
    session_id: int | None = None,
    reason: str = "",
    before: Mapping[str, object] | None = None,
    after: Mapping[str, object] | None = None,
) -> AuditEntry:
    """Note who did what. Call it in the transaction that makes the change. Actions read like `session.kill`."""
    return AuditEntry.objects.create(
        actor=actor,
        action=action,
        target=target,
        tenant_id=tenant_id,
        session_id=session_id,
        reason=reason,
        before=before or {},
        after=after or {},
    )


def log_many(actor: str, action: str, changes: Iterable[Change], reason: str = "") -> None:
    """Like `log`, for one action on many targets."""
    AuditEntry.objects.bulk_create(
        AuditEntry(actor=actor, action=action, reason=reason, **change._asdict()) for change in changes
    )
