"""Creating tenants and changing their caps."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from zoneinfo import available_timezones

from django.db import transaction

from brakeline.wire import MAX_ID_LENGTH
from ledger import audit, clock
from ledger.bulk import LightTable
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_usd

_table = LightTable(Tenant)
_CAPS = ("daily_cap_nanos", "monthly_cap_nanos", "timezone")


def valid_name(name: str) -> str:
    if not 1 <= len(name) <= MAX_ID_LENGTH or "\0" in name:
        raise Refused(f"A tenant's name is text of 1 to {MAX_ID_LENGTH} characters", "tenant")
    return name


def get_or_create_tenant(name: str) -> Tenant:
    return Tenant.objects.get_or_create(name=valid_name(name))[0]


def look(text: str) -> str:
    """The same for texts that people would take for the same."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def mistaken_for(name: str, twin: str) -> Refused:
    return Refused(f"“{name}” would be another tenant than “{twin}”. Spell it as agents send it.", "tenant")


def typed_tenant(name: str) -> Tenant:
    """The tenant that a person named. It may be new, unless it looks like a slip for one that exists."""
    if not Tenant.objects.filter(name=valid_name(name)).exists():
        wanted = look(name)
        for other in Tenant.objects.exclude(name=name).values_list("name", flat=True):
            if look(other) == wanted:
                raise mistaken_for(name, other)
    return get_or_create_tenant(name)


def find_timezone(name: str) -> str:
    """The IANA spelling of a zone's name, whatever its letter case."""
    try:
        return _timezones()[name.strip().replace(" ", "_").casefold()]
    except KeyError:
        raise Refused(f"Unknown time zone {name!r}: use an IANA name such as Asia/Shanghai", "timezone") from None


@cache
def _timezones() -> dict[str, str]:
    return {zone.casefold(): zone for zone in available_timezones() - {"localtime"}}


def set_caps(
    name: str, *, daily_cap_nanos: int, monthly_cap_nanos: int | None, timezone: str, actor: str, reason: str = ""
) -> Tenant:
    """Set a tenant up, which also takes it out of the shared pool."""
    wanted = Tenant(name=name, daily_cap_nanos=daily_cap_nanos, monthly_cap_nanos=monthly_cap_nanos, timezone=timezone)
    set_many_caps([wanted], actor, reason)
    return Tenant.objects.get(name=name)


def set_many_caps(wanted: Iterable[Tenant], actor: str, reason: str) -> None:
    """Give stored tenants the caps and zones of these unsaved ones, all or none."""
    now_ms, caps_of = clock.now_ms(), attrgetter(*_CAPS)
    new, changed = {}, {}
    for each in wanted:
        new[each.name] = _table.new(name=valid_name(each.name), created_ms=now_ms)
        caps = dict(zip(_CAPS, caps_of(each), strict=True)) | {"timezone": find_timezone(each.timezone)}
        changed[each.name] = _table.new(set_up=True, **caps)
    stored = Tenant.objects.filter(name__in=list(new)).order_by("id").values_list("id", "name", *_CAPS)

    @cache
    def described(*caps: object) -> str:
        return audit.encoded(describe(_table.new(**dict(zip(_CAPS, caps, strict=True)))))

    # The gate waits for the transaction, so the audit log's texts are made first.
    for known in (caps_of(_table.new()), *map(caps_of, changed.values()), *(row[2:] for row in stored.all())):
        described(*known)
    with transaction.atomic():
        _table.insert([new[name] for name in sorted(new)], unless=("name",))
        entries = []
        for tenant_id, name, *before in stored.select_for_update(no_key=True):
            changed[name].id = tenant_id
            entries.append(audit.Change(name, described(*before), described(*caps_of(changed[name])), tenant_id))
        _table.update(changed.values(), (*_CAPS, "set_up"))
        audit.log_many(actor, "tenant.caps", entries, reason)


@transaction.atomic
def raise_caps(name: str, *, by_nanos: int, until_ms: int, actor: str, reason: str = "") -> Tenant:
    """Add to the daily and monthly caps until a time. It replaces an earlier raise; zero ends one."""
    tenant = Tenant.objects.select_for_update(no_key=True).get(id=get_or_create_tenant(name).id)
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
