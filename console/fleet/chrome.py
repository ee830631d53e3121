from collections.abc import Iterator

from django.http import HttpRequest
from django.urls import reverse

from agents.controls import describe_scope
from agents.models import Action
from console.accounts.access import Can, can
from console.fleet.orders import affecting
from console.ui.shell import Banner, NavEntry

NAV = [
    NavEntry("Fleet", "fleet", "activity", "Operate", 10, counter="attention-count"),
    NavEntry("Agents", "agents", "bot", "Operate", 30),
    NavEntry("Repeats", "repeats", "grid-3x3", "Operate", 40),
    NavEntry("Standing orders", "orders", "gavel", "Govern", 30),
]


def banners(request: HttpRequest) -> Iterator[Banner]:
    """A forgotten pause or kill would halt new sessions for ever, so every page shows it."""
    if not can(request.user, Can.VIEW_SESSIONS):
        return
    halting = affecting(request.user).filter(lifted_ms=None, action__in=(Action.PAUSE, Action.KILL))
    if orders := list(halting.select_related("tenant").order_by("-id")[:2]):
        more = ", and there are others" if orders[1:] else ""
        text = f"A standing order {orders[0].action}s {describe_scope(orders[0])}{more}."
        yield Banner(text, "warn", reverse("orders"), "Review")
