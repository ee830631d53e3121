from collections.abc import Collection

from agents.models import Session
from ledger.spend.days import Days

COSTLIEST = 10


def costliest_sessions(days: Days, tenant_ids: Collection[int] | None, timezone: str) -> list[Session]:
    """Of the sessions that began in these days, by all that they and their sub-agents have spent."""
    start_ms, end_ms = days.bounds_ms(timezone)
    began = Session.objects.filter(parent=None, created_ms__gte=start_ms, created_ms__lt=end_ms, spent_nanos__gt=0)
    if tenant_ids is not None:
        began = began.filter(tenant__in=tenant_ids)
    ids = list(began.order_by("-spent_nanos").values_list("id", flat=True)[:COSTLIEST])
    return list(Session.objects.filter(id__in=ids).select_related("tenant").order_by("-spent_nanos", "id"))
