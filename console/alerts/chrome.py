from collections.abc import Iterator

from django.db.models import Exists, Subquery
from django.http import HttpRequest
from django.urls import reverse

from agents.models import Backlog
from agents.watch.models import Destination, Progress
from console.accounts.access import Can, can
from console.accounts.models import User
from console.ui.shell import Banner, NavEntry
from console.ui.words import duration
from ledger import clock

BEHIND_MS = 15_000

NAV = [
    NavEntry("Alerts", "alerts", "bell", "Operate", 20),
    NavEntry("Destinations", "destinations", "send", "Settings", 30, needs=Can.ADMINISTER, everywhere=True),
]


def banners(request: HttpRequest) -> Iterator[Banner]:
    """Each of these means that an alert might reach nobody."""
    if not can(request.user, Can.VIEW_SESSIONS):
        return
    # The user's row is only something to hang four subqueries on.
    pulse_ms, waiting_ms, tested, failing = (
        User.objects.filter(username=request.user.get_username())
        .values_list(
            Subquery(Progress.objects.values("read_ms")[:1]),
            Subquery(Backlog.objects.order_by("id").values("at_ms")[:1]),
            Exists(Destination.objects.filter(passed_test_ms__isnull=False)),
            Subquery(Destination.objects.exclude(error="").values("name")[:1]),
        )
        .get()
    )
    now_ms, still = clock.now_ms(), "Limits still hold, but alerts and live updates"
    if pulse_ms is None or now_ms - pulse_ms > BEHIND_MS:
        since = "yet" if pulse_ms is None else f"for {duration(now_ms - pulse_ms)}"
        yield Banner(f"No worker has run {since}. {still} wait until a worker and beat are running.", "bad")
    elif waiting_ms and now_ms - waiting_ms > BEHIND_MS:
        yield Banner(f"Workers are {duration(now_ms - waiting_ms)} behind. {still} are late.", "warn")

    if can(request.user, Can.MANAGE_ALERTS, everywhere=True):
        link = reverse("destinations") if can(request.user, Can.ADMINISTER) else ""
        if not tested:
            yield Banner("Alerts may reach nobody: no destination has passed its test.", "warn", link, "Set one up")
        elif failing:
            yield Banner(f"Alerts are not reaching {failing}.", "bad", link, "See why")
