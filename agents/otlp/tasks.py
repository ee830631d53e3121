from celery import shared_task
from django.db import transaction

from agents.otlp.models import Mark
from ledger import clock

SCHEDULE = {"agents.otlp.tasks.forget_marks": 300.0}

# Far longer than exporters retry. After that, a resent span is still known by its step's id.
KEEP_MS = 2 * clock.HOUR_MS
_CHUNK = 5000


@shared_task
def forget_marks() -> None:
    """The oldest have the lowest ids, so the time needs no index."""
    due_ms = clock.now_ms() - KEEP_MS
    oldest = Mark.objects.order_by("id").values_list("id", "at_ms")
    while ids := [mark_id for mark_id, at_ms in oldest[:_CHUNK] if at_ms < due_ms]:
        with transaction.atomic():
            Mark.objects.filter(id__range=(ids[0], ids[-1]), at_ms__lt=due_ms).delete()
