"""Saving policies. Every save is a new version."""

from typing import Any

from django.db import transaction
from django.db.models import Max

from agents.desk import queue_review
from agents.models import PolicyVersion, Session
from agents.rules.policy import resolve
from ledger import audit, clock, installation
from ledger.models import Tenant


@transaction.atomic
def save_policy(
    agent: str, document: dict[str, Any], *, tenant: Tenant | None = None, actor: str, comment: str = ""
) -> PolicyVersion:
    """Replace an agent's policy, or its override for one tenant. Raises `msgspec.ValidationError`."""
    resolve(document)
    # This also locks the installation's row, so two saves cannot take one version number.
    installation.touch()
    history = PolicyVersion.objects.filter(agent=agent, tenant=tenant)
    previous = history.filter(current=True).first()
    number = (history.aggregate(latest=Max("version"))["latest"] or 0) + 1
    history.filter(current=True).update(current=False)
    version = PolicyVersion.objects.create(
        agent=agent, tenant=tenant, version=number, document=document, author=actor, comment=comment
    )
    before = previous.document if previous else {}
    audit.log(actor, "policy.save", agent, tenant_id=version.tenant_id, reason=comment, before=before, after=document)
    queue_review(list(Session.objects.filter(active=True, agent=agent).values_list("id", flat=True)), clock.now_ms())
    return version
