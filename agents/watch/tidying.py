"""Resolves the alerts that a session has outgrown, and forgets old ones."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from agents.models import Session, State
from agents.watch.alerts import let_pass
from agents.watch.models import Alert, Delivery, Mute, Notice, Rule, Status
from agents.watch.resolutions import NOT_OVER
from ledger.clock import HOUR_MS

KEEP_ALERTS_MS = 90 * 24 * HOUR_MS
KEEP_DELIVERIES_MS = 30 * 24 * HOUR_MS
_AT_ONCE = 1000
# These say how a session is going, which stops mattering when it ends.
_WHILE_RUNNING = (Rule.NEAR_LIMIT, Rule.FAILURES, Rule.CADENCE, Rule.CONTEXT)


def resolve_outgrown(now_ms: int) -> None:
    session = Session.objects.filter(id=OuterRef("session_id"))
    ended = ~Exists(session.filter(active=True, state__in=(State.RUNNING, State.PAUSED)))
    resumed = Exists(session.filter(state__in=(State.RUNNING, State.FINISHED)))
    killed = Exists(session.filter(state=State.KILLED))
    halted = Exists(session.filter(state__in=(State.STOPPED, State.KILLED)))
    outgrown = Alert.objects.filter(
        Q(ended, rule__in=_WHILE_RUNNING)
        | Q(resumed, rule=Rule.TRIP)
        | Q(killed, rule=Rule.SILENCE)
        | Q(halted, rule=Rule.UNSTOPPED),
        status__in=(Status.OPEN, Status.ACKNOWLEDGED),
        # One that acted waits for a person.
        action="notify",
    )
    let_pass(list(outgrown.values_list("id", flat=True)[:_AT_ONCE]), now_ms, may_return=False)


def forget_old(now_ms: int) -> None:
    unresolved = Notice.objects.filter(delivery=OuterRef("id")).filter(
        NOT_OVER | Q(owed_resolution=True, delivery__state=Delivery.State.SENT)
    )
    outdated: tuple[QuerySet[Any], ...] = (
        Alert.objects.filter(seen_ms__lt=now_ms - KEEP_ALERTS_MS),
        # A message is kept while its resolution may be owed.
        Delivery.objects.filter(~Exists(unresolved), created_ms__lt=now_ms - KEEP_DELIVERIES_MS),
        Mute.objects.filter(until_ms__lt=now_ms),
    )
    for old in outdated:
        while ids := list(old.values_list("pk", flat=True)[:_AT_ONCE]):
            old.filter(pk__in=ids).delete()
