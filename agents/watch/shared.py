"""Settings of the rules that belong to no agent: the installation's, and each tenant's on top of them."""

from functools import lru_cache

import msgspec
from django.db import transaction

from agents.api.decoding import invalid
from agents.config import Config
from agents.policies import Document, with_plain_amounts
from agents.rules.watch import SharedSettings, TenantSettings
from agents.watch.models import SharedRules
from ledger import audit, installation
from ledger.models import Tenant


def stated(tenant: Tenant | None) -> Document:
    return SharedRules.objects.filter(tenant=tenant).values_list("document", flat=True).first() or {}


def settings_for(config: Config, tenant_id: int | None) -> SharedSettings:
    """Any id that is no tenant's, such as a shared account's, gets the installation's."""
    by_tenant = _read(config)
    return by_tenant.get(tenant_id) or by_tenant[None]


@lru_cache(maxsize=1)
def _read(config: Config) -> dict[int | None, SharedSettings]:
    documents: dict[int | None, Document] = {None: {}}
    documents |= SharedRules.objects.values_list("tenant_id", "document")
    return {tenant_id: msgspec.convert(documents[None] | own, SharedSettings) for tenant_id, own in documents.items()}


def kind_for(tenant: Tenant | None) -> type[TenantSettings]:
    return TenantSettings if tenant else SharedSettings


def inherited(tenant: Tenant | None) -> Document:
    """The value of each setting that is left out."""
    values = msgspec.to_builtins(SharedSettings()) | (stated(None) if tenant else {})
    return {name: values[name] for name in kind_for(tenant).__struct_fields__}


@transaction.atomic
def save(tenant: Tenant | None, document: Document, *, actor: str) -> None:
    """Replace what the tenant, or with None the installation, states."""
    try:
        document = with_plain_amounts(document, msgspec.convert(document, kind_for(tenant)))
    except msgspec.ValidationError as error:
        raise invalid(error) from None
    # First, because its row lock makes two editors take turns.
    installation.touch()
    beneath, before = inherited(tenant), stated(tenant)
    if document == before:
        return
    SharedRules.objects.filter(tenant=tenant).delete()
    if document:
        SharedRules.objects.create(tenant=tenant, document=document)
    target, tenant_id = (tenant.name, tenant.id) if tenant else ("installation", None)
    audit.log(actor, "alert.rules", target, tenant_id=tenant_id, before=beneath | before, after=beneath | document)
