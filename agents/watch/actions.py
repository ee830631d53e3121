"""Does what alerts call for. Of several actions for one session the strongest wins, and none undoes a halt."""

from collections import defaultdict

from django.db import OperationalError, transaction

from agents.controls import Order, give_order
from agents.models import Session
from agents.rules.watch import ACTIONS
from agents.watch.models import Alert, Intervention
from ledger.locks import is_lock_timeout

ACTOR = "watcher"
_AT_ONCE = 200
_DONE = {"wrap_up": "told to wrap up", "pause": "paused", "kill": "killed"}


def intervene() -> None:
    pending = list(Intervention.objects.select_related("alert").order_by("id")[:_AT_ONCE])
    sessions = Session.objects.defer("packed_memory").in_bulk({each.session_id for each in pending})
    by_session = defaultdict(list)
    for each in pending:
        by_session[each.session_id].append(each)
    for session_id, wanted in by_session.items():
        try:
            _apply(sessions.get(session_id), wanted)
        except OperationalError as error:
            if not is_lock_timeout(error):
                raise


@transaction.atomic
def _apply(session: Session | None, wanted: list[Intervention]) -> None:
    strongest = max((each.alert for each in wanted), key=lambda alert: ACTIONS.index(alert.action))
    action, reason = strongest.action, f"{strongest.title}."
    if session and _can_take(session, action):
        if action == "wrap_up":
            order = Order(wrap_up=reason)
        else:
            order = Order("paused" if action == "pause" else "killed", given_by="A watcher")
        give_order([session], order, actor=ACTOR, reason="" if action == "wrap_up" else reason)
        outcome = f"The session was {_DONE[action]}."
    else:
        outcome = f"The session was already {session.state if session else 'deleted'}."
    for alert in (each.alert for each in wanted):
        said = outcome if alert.session_id else f"Its running sessions were {_DONE[alert.action]}."
        Alert.objects.filter(id=alert.id).update(outcome=said)
    Intervention.objects.filter(id__in=[each.id for each in wanted]).delete()


def _can_take(session: Session, action: str) -> bool:
    """A finished session reopens with its next call, so it takes an order too."""
    return not session.observed and session.state != "killed" and (action == "kill" or session.state != "stopped")
