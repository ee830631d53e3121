from collections.abc import Mapping

from ledger.models import AuditEntry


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
