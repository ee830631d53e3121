from collections.abc import Collection

from agents.models import Session
from ledger import clock
from ledger.spend.days import Days

COSTLIEST = 10
# Only a session's start is indexed. Looking back this far finds the run that began before a night or a weekend.
LOOK_BACK_MS = 72 * clock.HOUR_MS


def costliest_sessions(days: Days, tenant_ids: Collection[int] | None, timezone: str) -> list[Session]:
    """Of the sessions that ran in these days, by all that they and their sub-agents have spent."""
    start_ms, end_ms = days.bounds_ms(timezone)
    began = Session.objects.filter(created_ms__gte=start_ms - LOOK_BACK_MS, created_ms__lt=end_ms)
    ran = began.filter(parent=None, last_seen_ms__gte=start_ms, spent_nanos__gt=0)
    if tenant_ids is not None:
        ran = ran.filter(tenant__in=tenant_ids)
    ids = list(ran.order_by("-spent_nanos").values_list("id", flat=True)[:COSTLIEST])
    return list(Session.objects.filter(id__in=ids).select_related("tenant").order_by("-spent_nanos", "id"))
