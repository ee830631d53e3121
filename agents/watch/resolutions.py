"""Tells each destination that took an alert when that alert is resolved."""

from django.db import transaction
from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet

from agents.watch import messages
from agents.watch.models import Alert, Delivery, Destination, Ending, Notice, Severity, Status

# To each destination, one round at a time: a message that lists them all, or this many incidents closed.
GAP_MS = 30_000
CLOSINGS_AT_ONCE = 25
_MAX_UNSENT = 3
_AT_ONCE = 2000
# Notices whose resolution is still to come.
NOT_OVER = ~Q(alert__status=Status.RESOLVED) | Q(alert__newly_resolved=True)


def route(now_ms: int) -> None:
    """Only one caller at a time."""
    resolved = Alert.objects.filter(newly_resolved=True, routed=True)
    if alert_ids := list(resolved.values_list("id", flat=True)[:_AT_ONCE]):
        _owe(alert_ids)
    # A resolution that overtook its alert would leave the incident open.
    due = Notice.objects.filter(owed_resolution=True, delivery__state=Delivery.State.SENT)
    for destination in Destination.objects.filter(id__in=due.values("destination_id")):
        if not _must_wait(destination, now_ms):
            pack = _close_incidents if destination.ending == Ending.INCIDENT else _announce
            pack(destination, due.filter(destination=destination), now_ms)


@transaction.atomic
def _owe(alert_ids: list[int]) -> None:
    willing = Destination.objects.filter(wants_resolutions=True).exclude(ending=Ending.NONE)
    Notice.objects.filter(alert_id__in=alert_ids, destination__in=willing).update(owed_resolution=True)
    Alert.objects.filter(id__in=alert_ids).update(newly_resolved=False)


def _must_wait(destination: Destination, now_ms: int) -> bool:
    pending = Q(state=Delivery.State.PENDING)
    earlier = Delivery.objects.filter(
        pending | Q(created_ms__gt=now_ms - GAP_MS), destination=destination, resolution=True
    ).aggregate(unsent=Count("id", filter=pending & Q(attempts__gt=0)), last_ms=Max("created_ms", default=0))
    return bool(now_ms - earlier["last_ms"] < GAP_MS or earlier["unsent"] >= _MAX_UNSENT)


@transaction.atomic
def _announce(destination: Destination, due: QuerySet[Notice], now_ms: int) -> None:
    if notices := list(due.select_related("alert__tenant").order_by("id")[:_AT_ONCE]):
        _settle(notices, destination, now_ms)


@transaction.atomic
def _close_incidents(destination: Destination, due: QuerySet[Notice], now_ms: int) -> None:
    """Each message opened one incident, so a digest's is closed by the last of its alerts."""
    unresolved = Notice.objects.filter(NOT_OVER, delivery=OuterRef("id"))
    openings = Delivery.objects.filter(id__in=due.values("delivery_id"))
    due.filter(delivery__in=openings.filter(Exists(unresolved))).update(owed_resolution=False)
    for opening_id in list(
        openings.order_by("-severity", "created_ms").values_list("id", flat=True)[:CLOSINGS_AT_ONCE]
    ):
        notices = Notice.objects.filter(delivery_id=opening_id).select_related("alert__tenant")
        _settle(list(notices.order_by("id")), destination, now_ms, closes=str(opening_id))


def _settle(notices: list[Notice], destination: Destination, now_ms: int, **more: str) -> None:
    payload = messages.resolved([notice.alert for notice in notices], destination) | more
    delivery = queue(destination, payload, now_ms)
    Notice.objects.filter(id__in=[notice.id for notice in notices]).update(owed_resolution=False, resolution=delivery)


def queue(destination: Destination, payload: messages.Payload, now_ms: int, after_ms: int = 0) -> Delivery:
    return Delivery.objects.create(
        destination=destination,
        severity=Severity.INFO,
        resolution=True,
        payload=payload,
        created_ms=now_ms,
        next_try_ms=now_ms + after_ms,
    )
