"""Limits password guessing. One address's guesses at a name do not lock its owner out elsewhere."""

from datetime import timedelta

from django.db.models import Count, Q
from django.http import HttpRequest
from django.utils import timezone

from agents.keys import fingerprint
from console.accounts.models import SignInAttempt, fold

WINDOW = timedelta(minutes=5)
MAX_FOR_NAME_AT_ADDRESS = 5
MAX_FOR_ADDRESS = 50
MAX_FOR_NAME = 50


def _who(request: HttpRequest, name: str) -> dict[str, str]:
    return {"name_hash": fingerprint(fold(name)), "address": request.META.get("REMOTE_ADDR", "")[:64]}


def _failures_past_limit(who: dict[str, str]) -> int:
    counts = SignInAttempt.objects.filter(at__gt=timezone.now() - WINDOW).aggregate(
        for_both=Count("pk", filter=Q(**who)) - MAX_FOR_NAME_AT_ADDRESS,
        for_address=Count("pk", filter=Q(address=who["address"])) - MAX_FOR_ADDRESS,
        for_name=Count("pk", filter=Q(name_hash=who["name_hash"])) - MAX_FOR_NAME,
    )
    return int(max(counts.values()))


def admit(request: HttpRequest, name: str) -> bool:
    """Counts an attempt as failed before its password is checked, so that parallel guesses gain nothing."""
    who = _who(request, name)
    if _failures_past_limit(who) >= 0:
        return False
    SignInAttempt.objects.filter(at__lte=timezone.now() - WINDOW).delete()
    attempt = SignInAttempt.objects.create(**who)
    if _failures_past_limit(who) > 0:
        attempt.delete()
        return False
    return True


def forgive(request: HttpRequest, name: str) -> None:
    SignInAttempt.objects.filter(**_who(request, name)).delete()
