"""Creating tenants and changing their caps."""

from functools import cache
from zoneinfo import available_timezones

from django.db import transaction

from brakeline.wire import MAX_ID_LENGTH
from ledger import audit, clock
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_usd


def valid_name(name: str) -> str:
    if not 1 <= len(name) <= MAX_ID_LENGTH or "\0" in name:
        raise Refused(f"A tenant's name is text of 1 to {MAX_ID_LENGTH} characters", "tenant")
    return name


def get_or_create_tenant(name: str) -> Tenant:
    return Tenant.objects.get_or_create(name=valid_name(name))[0]


def find_timezone(name: str) -> str:
    """The IANA spelling of a zone's name, whatever its letter case."""
    try:
        return _timezones()[name.strip().replace(" ", "_").casefold()]
    except KeyError:
        raise Refused(f"Unknown time zone {name!r}: use an IANA name such as Asia/Shanghai", "timezone") from None


@cache
def _timezones() -> dict[str, str]:
    return {zone.casefold(): zone for zone in available_timezones() - {"localtime"}}


@transaction.atomic
def set_caps(
    name: str, *, daily_cap_nanos: int, monthly_cap_nanos: int | None, timezone: str, actor: str, reason: str = ""
) -> Tenant:
    """Set a tenant up, which also takes it out of the shared pool."""
    zone = find_timezone(timezone)
    tenant = _locked(name)
    before = describe(tenant)
    tenant.daily_cap_nanos, tenant.monthly_cap_nanos = daily_cap_nanos, monthly_cap_nanos
    tenant.timezone, tenant.set_up = zone, True
    tenant.save()
    audit.log(actor, "tenant.caps", name, tenant_id=tenant.id, reason=reason, before=before, after=describe(tenant))
    return tenant


@transaction.atomic
def raise_caps(name: str, *, by_nanos: int, until_ms: int, actor: str, reason: str = "") -> Tenant:
    """Add to the daily and monthly caps until a time. It replaces an earlier raise; zero ends one."""
    tenant = _locked(name)
    before = _describe_raise(tenant)
    tenant.raise_nanos, tenant.raise_until_ms = by_nanos, until_ms
    tenant.save()
    after = _describe_raise(tenant)
    audit.log(actor, "tenant.raise", name, tenant_id=tenant.id, reason=reason, before=before, after=after)
    return tenant


def describe(tenant: Tenant) -> dict[str, str | None]:
    return {
        "daily_cap_usd": to_usd(tenant.daily_cap_nanos),
        "monthly_cap_usd": None if tenant.monthly_cap_nanos is None else to_usd(tenant.monthly_cap_nanos),
        "timezone": tenant.timezone,
    }


def _describe_raise(tenant: Tenant) -> dict[str, str]:
    if not tenant.raise_nanos or tenant.raise_until_ms <= clock.now_ms():
        return {}
    return {"raise_usd": to_usd(tenant.raise_nanos), "until": clock.to_iso(tenant.raise_until_ms)}


def _locked(name: str) -> Tenant:
    return Tenant.objects.select_for_update(no_key=True).get(id=get_or_create_tenant(name).id)
