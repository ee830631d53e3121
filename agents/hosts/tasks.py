from celery import shared_task
from django.db import transaction
from django.db.models import Q

from agents.hosts.meters import lock_account
from agents.hosts.models import Meter
from ledger import clock

SCHEDULE = {"agents.hosts.tasks.forget_idle": 3600.0}

# Longer than any day or pause, so that nothing forgotten could still refuse a request.
_KEEP_PARTS_MS = 48 * clock.HOUR_MS
_KEEP_HOSTS_MS = 30 * 24 * clock.HOUR_MS
_CHUNK = 500


@shared_task
def forget_idle() -> None:
    now_ms = clock.now_ms()
    minor = ~Q(caller="", endpoint="") | Q(kind="tool")
    idle = Meter.objects.filter(Q(last_ms__lt=now_ms - _KEEP_HOSTS_MS) | Q(minor, last_ms__lt=now_ms - _KEEP_PARTS_MS))
    for account in list(idle.values_list("account", flat=True).distinct()):
        while ids := list(idle.filter(account=account).values_list("id", flat=True)[:_CHUNK]):
            with transaction.atomic():
                lock_account(account)
                idle.filter(id__in=ids).delete()
