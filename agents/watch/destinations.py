"""Adding, changing, testing and removing destinations. The audit log never gets an address."""

from collections.abc import Iterable
from uuid import uuid4

from django.db import transaction

from agents.watch import channels, messages, resolutions
from agents.watch.models import Delivery, Destination, Ending, Severity
from ledger import audit, clock
from ledger.models import Tenant
from ledger.sealing import seal

# Long enough for a test to ring somebody's phone.
TRIAL_INCIDENT_MS = clock.MINUTE_MS


def save(destination: Destination, tenants: Iterable[Tenant], url: str, *, signed: bool, actor: str) -> str:
    """An empty `url` keeps the address. Returns the signing secret if one was made, which is the only sight of it."""
    stored = Destination.objects.filter(id=destination.id).first()
    changed, secret = ["name", "min_severity", "wants_resolutions", "console_url"], ""
    if url:
        destination.service, destination.sealed_url = channels.service_of(url, signed=signed), seal(url)
        destination.ending = channels.ending_of(url, signed=signed)
        destination.passed_test_ms, destination.error = None, ""
        if signed and not destination.sealed_secret:
            destination.sealed_secret = seal(secret := channels.new_secret())
        changed += ["service", "ending", "sealed_url", "sealed_secret", "passed_test_ms", "error"]
    with transaction.atomic():
        before = _describe(stored) if stored else {}
        destination.save(update_fields=changed if stored else None)
        destination.tenants.set(tenants)
        after = _describe(destination) | ({"address": "replaced"} if stored and url else {})
        audit.log(actor, f"destination.{'edit' if stored else 'add'}", destination.name, before=before, after=after)
    return secret


@transaction.atomic
def remove(destination: Destination, *, actor: str) -> None:
    audit.log(actor, "destination.remove", destination.name, before=_describe(destination))
    destination.delete()


def try_out(destination: Destination) -> str:
    """Send a test message, and return why it failed. If it arrives, what was waiting for a retry goes at once."""
    trial_id = uuid4()
    error, now_ms = channels.send(destination, trial_id, messages.trial(destination)), clock.now_ms()
    row = Destination.objects.filter(id=destination.id, sealed_url=destination.sealed_url)
    if error:
        row.update(error=error)
    else:
        row.update(error="", passed_test_ms=now_ms)
        Delivery.objects.filter(destination=destination, state=Delivery.State.PENDING).update(next_try_ms=now_ms)
        if destination.ending == Ending.INCIDENT:
            resolutions.queue(destination, messages.trial_over(trial_id, destination), now_ms, TRIAL_INCIDENT_MS)
    return error


def _describe(destination: Destination) -> dict[str, object]:
    return {
        "name": destination.name,
        "service": destination.service,
        "least_severity": Severity(destination.min_severity).name.lower(),
        "resolutions": destination.wants_resolutions,
        "tenants": ", ".join(destination.tenants.order_by("name").values_list("name", flat=True)) or "all",
    }
