"""The management API for policies, tenants' overrides, their histories, and the alert rules beside them."""

from typing import Any

from django.db import transaction
from msgspec import Struct

from agents.api.registry import endpoint
from agents.config import current_config
from agents.endpoints import find_tenant
from agents.models import ApiKey, PolicyVersion
from agents.policies import history, save_policy, stated
from agents.rules.policy import Policy
from agents.rules.watch import SharedSettings, TenantSettings
from agents.watch import shared
from ledger import clock
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.tenants import get_or_create_tenant

PAGE_SIZE = 100


class VersionView(Struct):
    """`document` holds only what was stated, and can be sent back with PUT. An empty override was a removal."""

    agent: str
    tenant: str | None
    version: int
    author: str
    comment: str
    created_at: str
    document: dict[str, Any]


@endpoint("GET", "policies")
def list_policies(key: ApiKey, tenant: str | None = None) -> list[VersionView]:
    """The current version of every saved policy and override, or with `tenant`, of that tenant's overrides."""
    current = PolicyVersion.objects.filter(current=True).select_related("tenant").order_by("agent", "id")
    return [_view(each) for each in (current.filter(tenant__name=tenant) if tenant else current)]


@endpoint("GET", "policies/{agent}")
def get_policy(key: ApiKey, agent: str) -> Policy:
    """An agent's policy, with every default filled in."""
    return current_config().limits_for(agent, None).policy


@endpoint("PUT", "policies/{agent}", documented_body=Policy)
def put_policy(key: ApiKey, agent: str, body: dict[str, Any], version: str | None = None, comment: str = "") -> Policy:
    """Replace an agent's policy. What is left out takes the preset's value or the default.

    With `version` (0 before the first save), the reply is 409 unless that is still the latest.
    """
    save_policy(agent, body, actor=str(key), comment=comment, based_on=_number(version, "version"))
    return get_policy(key, agent)


@endpoint("GET", "policies/{agent}/versions")
def list_policy_versions(key: ApiKey, agent: str, before: str | None = None) -> list[VersionView]:
    """The latest 100 versions of a policy, newest first, or those `before` a version."""
    return _versions(agent, None, before)


@endpoint("GET", "tenants/{tenant}/policies/{agent}")
def get_override(key: ApiKey, tenant: str, agent: str) -> dict[str, Any]:
    """What the tenant's override states: some of a policy's fields, or none."""
    return stated(agent, find_tenant(tenant))


@endpoint("PUT", "tenants/{tenant}/policies/{agent}", documented_body=Policy)
def put_override(
    key: ApiKey, tenant: str, agent: str, body: dict[str, Any], version: str | None = None, comment: str = ""
) -> dict[str, Any]:
    """Replace the tenant's override. What is left out follows the agent's policy. `version` is as for a policy."""
    based_on = _number(version, "version")
    with transaction.atomic():
        row = get_or_create_tenant(tenant)
        return dict(save_policy(agent, body, tenant=row, actor=str(key), comment=comment, based_on=based_on).document)


@endpoint("DELETE", "tenants/{tenant}/policies/{agent}")
def delete_override(key: ApiKey, tenant: str, agent: str, version: str | None = None, comment: str = "") -> None:
    """Remove the tenant's override. Its history is kept."""
    if get_override(key, tenant, agent):
        put_override(key, tenant, agent, {}, version, comment)


@endpoint("GET", "tenants/{tenant}/policies/{agent}/effective")
def get_effective_policy(key: ApiKey, tenant: str, agent: str) -> Policy:
    """The agent's policy with the tenant's override laid over it."""
    return current_config().limits_for(agent, find_tenant(tenant).id).policy


@endpoint("GET", "tenants/{tenant}/policies/{agent}/versions")
def list_override_versions(key: ApiKey, tenant: str, agent: str, before: str | None = None) -> list[VersionView]:
    """The latest 100 versions of an override, newest first, or those `before` a version."""
    return _versions(agent, find_tenant(tenant), before)


@endpoint("GET", "alert-rules")
def get_alert_rules(key: ApiKey) -> SharedSettings:
    """The installation's alert rules for caps, hosts and providers, with every default filled in."""
    return shared.settings_for(current_config(), None)


@endpoint("PUT", "alert-rules", documented_body=SharedSettings)
def put_alert_rules(key: ApiKey, body: dict[str, Any]) -> SharedSettings:
    """Replace them. What is left out takes the default."""
    shared.save(None, body, actor=str(key))
    return get_alert_rules(key)


@endpoint("GET", "tenants/{tenant}/alert-rules")
def get_tenant_alert_rules(key: ApiKey, tenant: str) -> dict[str, Any]:
    """What the tenant states about its alerts for caps and hosts."""
    return shared.stated(find_tenant(tenant))


@endpoint("PUT", "tenants/{tenant}/alert-rules", documented_body=TenantSettings)
def put_tenant_alert_rules(key: ApiKey, tenant: str, body: dict[str, Any]) -> dict[str, Any]:
    """Replace that. What is left out follows the installation."""
    with transaction.atomic():
        shared.save(get_or_create_tenant(tenant), body, actor=str(key))
    return get_tenant_alert_rules(key, tenant)


def _versions(agent: str, tenant: Tenant | None, before: str | None) -> list[VersionView]:
    versions = history(agent, tenant).select_related("tenant")
    if before:
        versions = versions.filter(version__lt=_number(before, "before"))
    return [_view(each) for each in versions[:PAGE_SIZE]]


def _view(row: PolicyVersion) -> VersionView:
    tenant = row.tenant.name if row.tenant else None
    return VersionView(
        row.agent, tenant, row.version, row.author, row.comment, clock.to_iso(row.created_ms), row.document
    )


def _number(text: str | None, field: str) -> int | None:
    if text is not None and not text.isdecimal():
        raise Refused(f"{field}: Expected a version's number", field)
    return None if text is None else int(text)
