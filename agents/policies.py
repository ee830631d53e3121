"""Saving policies and tenants' overrides. Every save is a new version."""

from decimal import Decimal
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet

from agents.api.decoding import invalid
from agents.desk import queue_review
from agents.models import PolicyVersion, Session
from agents.rules.policy import resolve
from agents.rules.traffic.limits import one_host
from ledger import audit, clock, installation
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_nanos, to_usd

Document = dict[str, Any]


class Outdated(Refused):
    """Someone else has saved since the version that a change was based on."""

    def __init__(self, based_on: int, latest: int) -> None:
        super().__init__(f"version: The latest version is {latest}, not {based_on}. Read it again", "version", 409)


def history(agent: str, tenant: Tenant | None = None) -> QuerySet[PolicyVersion]:
    """Newest first."""
    return PolicyVersion.objects.filter(agent=agent, tenant=tenant).order_by("-version")


def stated(agent: str, tenant: Tenant | None = None) -> Document:
    """What the agent's policy, or its override for the tenant, states now."""
    latest = history(agent, tenant).first()
    return latest.document if latest else {}


def checked(agent: str, document: Document, tenant: Tenant | None = None) -> Document:
    """The document as it is stored. Raises `Refused` unless it loads, alone and with each that it is combined with."""
    try:
        policy = resolve(document)
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    document = with_plain_amounts(document, policy)
    if "hosts" in document:
        document["hosts"] = {one_host(host): rule for host, rule in document["hosts"].items()}

    others = PolicyVersion.objects.filter(Q(tenant=None) if tenant else ~Q(tenant=None), agent=agent, current=True)
    for name, other in others.values_list("tenant__name", "document"):
        try:
            resolve(*((other, document) if tenant else (document, other)))
        except msgspec.ValidationError as error:
            cause, partner = invalid(error), "the agent's policy" if tenant else f"the override for {name}"
            raise Refused(f"{cause.detail}, together with {partner}", cause.field) from None
    return document


def with_plain_amounts(document: Document, settings: msgspec.Struct) -> Document:
    """Each amount in one spelling, so that `5` and `"5.00"` are no change in the history."""
    spelt = dict(document)
    for name, given in document.items():
        match getattr(settings, name):
            case Decimal() as amount:
                spelt[name] = to_usd(to_nanos(amount))
            case msgspec.Struct() as inner:
                spelt[name] = with_plain_amounts(given, inner)
    return spelt


@transaction.atomic
def save_policy(
    agent: str,
    document: Document,
    *,
    tenant: Tenant | None = None,
    actor: str,
    comment: str = "",
    based_on: int | None = None,
) -> PolicyVersion:
    """Replace an agent's policy, or its override for one tenant. An override that states nothing is removed.

    With `based_on` (zero before the first save), raises `Outdated` unless that is still the latest version.
    """
    # This also locks the installation's row, so saves take turns and each is checked against the one before.
    installation.touch()
    previous = history(agent, tenant).first()
    latest = previous.version if previous else 0
    if based_on not in (None, latest):
        raise Outdated(based_on or 0, latest)
    document = checked(agent, document, tenant)
    removed = tenant is not None and not document
    history(agent, tenant).filter(current=True).update(current=False)
    version = PolicyVersion.objects.create(
        agent=agent,
        tenant=tenant,
        version=latest + 1,
        document=document,
        current=not removed,
        author=actor,
        comment=comment,
    )
    # With what is inherited filled in, so that the log shows what a value was before it was first stated.
    beneath, action = stated(agent) if tenant else {}, "policy.remove" if removed else "policy.save"
    before, after = (
        msgspec.to_builtins(resolve(beneath, each)) for each in (previous.document if previous else {}, document)
    )
    audit.log(actor, action, agent, tenant_id=version.tenant_id, reason=comment, before=before, after=after)
    governed = Session.objects.filter(Q(tenant=tenant) if tenant else Q(), active=True, agent=agent)
    queue_review(list(governed.values_list("id", flat=True)), clock.now_ms())
    return version
