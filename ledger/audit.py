from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from ledger import clock
from ledger.bulk import LightTable
from ledger.models import AuditEntry

_table = LightTable(AuditEntry)


class Change(NamedTuple):
    """`before` and `after` are `encoded`, which can be done before any lock is taken."""

    target: str
    before: str
    after: str
    tenant_id: int | None = None


def encoded(values: Mapping[str, object]) -> str:
    return msgspec.json.encode(values).decode()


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
    shared = {"at_ms": clock.now_ms(), "actor": actor, "action": action, "reason": reason}
    _table.insert([_table.new(**shared, **change._asdict()) for change in changes])
