"""Decides which destinations are owed each alert, and whether it goes alone or in a digest."""

from collections import defaultdict

from django.db import transaction
from django.db.models import Count, Exists, Max, OuterRef, Q

from agents.watch import messages, resolutions
from agents.watch.models import Alert, Delivery, Destination, Intervention, Mute, Notice
from ledger.clock import MINUTE_MS

# For each destination and severity, so that a storm of warnings never holds back a critical alert.
SINGLES_A_MINUTE = 10
DIGEST_GAP_MS = 30_000
# A message should say what was done, so it waits this long for its action.
ACTION_WAIT_MS = 2000
_MAX_UNSENT_DIGESTS = 3
_AT_ONCE = 2000


def route(now_ms: int) -> None:
    """Only one caller at a time."""
    acting = Q(Exists(Intervention.objects.filter(alert=OuterRef("id"))), raised_ms__gt=now_ms - ACTION_WAIT_MS)
    if alerts := list(Alert.objects.filter(~acting, routed=False).order_by("id")[:_AT_ONCE]):
        _address(alerts, now_ms)
    waiting = Notice.objects.filter(delivery=None).values_list("destination_id", "alert__severity")
    for destination_id, severity, count in waiting.annotate(Count("id")):
        _pack(destination_id, severity, count, now_ms)
    resolutions.route(now_ms)


@transaction.atomic
def _address(alerts: list[Alert], now_ms: int) -> None:
    mutes = set(Mute.objects.filter(until_ms__gt=now_ms).values_list("rule", "tenant_id", "agent", "severity"))
    muted = {alert.id for alert in alerts if (alert.rule, alert.tenant_id, alert.agent, alert.severity) in mutes}
    routes = defaultdict[tuple[int, int], set[int | None]](set)
    for destination_id, least, tenant_id in Destination.objects.values_list("id", "min_severity", "tenants"):
        routes[destination_id, least].add(tenant_id)
    Notice.objects.bulk_create(
        Notice(alert_id=alert.id, destination_id=destination_id)
        for alert in alerts
        for (destination_id, least), tenant_ids in routes.items()
        if alert.id not in muted and alert.severity >= least and (None in tenant_ids or alert.tenant_id in tenant_ids)
    )
    Alert.objects.filter(id__in=[alert.id for alert in alerts]).update(routed=True)
    Alert.objects.filter(id__in=muted).update(muted=True)


def _pack(destination_id: int, severity: int, count: int, now_ms: int) -> None:
    """Unsent messages count as recent, so a destination that comes back gets a few messages and not a flood."""
    pending = Q(state=Delivery.State.PENDING)
    recent = Delivery.objects.filter(
        pending | Q(created_ms__gt=now_ms - MINUTE_MS),
        destination_id=destination_id,
        severity=severity,
        resolution=False,
    ).aggregate(
        messages=Count("id"),
        unsent_digests=Count("id", filter=pending & Q(digest=True)),
        digest_ms=Max("created_ms", filter=Q(digest=True), default=0),
    )
    storm = recent["messages"] + count > SINGLES_A_MINUTE
    if storm and (now_ms - recent["digest_ms"] < DIGEST_GAP_MS or recent["unsent_digests"] >= _MAX_UNSENT_DIGESTS):
        return
    waiting = Notice.objects.filter(delivery=None, destination_id=destination_id, alert__severity=severity)
    notices = list(waiting.select_related("alert__tenant", "destination").order_by("id")[:_AT_ONCE])
    with transaction.atomic():
        for group in [notices] if storm and notices else [[notice] for notice in notices]:
            alerts, destination = [notice.alert for notice in group], group[0].destination
            delivery = Delivery.objects.create(
                destination=destination,
                severity=severity,
                digest=storm,
                payload=messages.digest(alerts, destination) if alerts[1:] else messages.single(alerts[0], destination),
                created_ms=now_ms,
                next_try_ms=now_ms,
            )
            Notice.objects.filter(id__in=[notice.id for notice in group]).update(delivery=delivery)
