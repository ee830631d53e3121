"""Sends stored messages, at least once each. A destination has its own thread, so a dead one delays nothing else."""

import logging
from threading import Thread

from django.db import Error, connection, transaction
from django.db.models import QuerySet

from agents.watch import channels
from agents.watch.models import Delivery, Destination
from ledger import clock

# Longer than one attempt takes. After a crash, the next sender waits for this to run out.
LEASE_MS = 15_000
FIRST_RETRY_MS = 1000
MAX_RETRY_MS = 5 * clock.MINUTE_MS
GIVE_UP_MS = 24 * clock.HOUR_MS

logger = logging.getLogger(__name__)
_senders: dict[int, Thread] = {}


def start_senders(now_ms: int) -> None:
    due = _due(now_ms).filter(destination__leased_until_ms__lte=now_ms)
    for destination_id in due.values_list("destination_id", flat=True).distinct():
        if destination_id not in _senders or not _senders[destination_id].is_alive():
            _senders[destination_id] = Thread(target=_send_apart, args=[destination_id], name="alerts", daemon=True)
            _senders[destination_id].start()


def send_due(destination_id: int) -> None:
    """Try each of a destination's due messages, unless another sender has it. Severe alerts go first."""
    row = Destination.objects.filter(id=destination_id)
    mine = row.filter(leased_until_ms__lte=clock.now_ms())
    while mine.update(leased_until_ms=(until_ms := clock.now_ms() + LEASE_MS)):
        mine = row.filter(leased_until_ms=until_ms)
        due = _due(clock.now_ms()).filter(destination_id=destination_id).select_related("destination")
        if not (delivery := due.order_by("resolution", "-severity", "next_try_ms", "created_ms").first()):
            mine.update(leased_until_ms=0)
            return
        _note(delivery, channels.send(delivery.destination, delivery.id, delivery.payload))


def _due(now_ms: int) -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=Delivery.State.PENDING, next_try_ms__lte=now_ms)


def _send_apart(destination_id: int) -> None:
    try:
        send_due(destination_id)
    except Error as error:
        logger.warning("Sending alerts is put off, since the database failed: %s", error)
    finally:
        connection.close()


@transaction.atomic
def _note(delivery: Delivery, error: str) -> None:
    now_ms, state = clock.now_ms(), Delivery.State.SENT
    if error:
        logger.warning("Destination %r did not take a message: %s", delivery.destination.name, error)
        state = Delivery.State.FAILED if now_ms - delivery.created_ms >= GIVE_UP_MS else Delivery.State.PENDING
    Delivery.objects.filter(id=delivery.id, state=Delivery.State.PENDING).update(
        state=state,
        error=error,
        attempts=delivery.attempts + 1,
        next_try_ms=now_ms + min(MAX_RETRY_MS, FIRST_RETRY_MS << delivery.attempts),
    )
    outcome = {"error": error} if error else {"error": "", "delivered_ms": now_ms}
    Destination.objects.filter(id=delivery.destination_id).update(**outcome)
