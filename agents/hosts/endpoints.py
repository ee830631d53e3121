"""The management API for limits on hosts, services and keys. `PUT` replaces, and `GET` gives what is in force."""

from typing import Literal

from msgspec import Struct

from agents.api.registry import endpoint
from agents.config import current_config
from agents.endpoints import find_tenant
from agents.hosts.limits import LimitBook, host_pattern, limit_book, set_limit
from agents.hosts.meters import Key, Meters
from agents.hosts.models import Scope
from agents.models import ApiKey
from agents.rules.traffic.limits import ApiLimits, HostLimits, Rate, ServiceLimits
from ledger import clock
from ledger.errors import Refused
from ledger.tenants import get_or_create_tenant


class HostUsage(Struct):
    """`statuses` and the counts are for the tenant's own day, which ends at `resets_at`."""

    requests_last_minute: int
    requests_today: int
    refused_today: int
    statuses: dict[str, int]
    circuit: Literal["closed", "open", "half_open"]
    paused_until: str | None
    resets_at: str


def _book() -> LimitBook:
    return limit_book(current_config())


@endpoint("GET", "tenants/{tenant}/hosts/{host}")
def get_tenant_host(key: ApiKey, tenant: str, host: str) -> HostLimits:
    """The limits on a tenant's requests to a host."""
    return _book().for_host(find_tenant(tenant).id, host_pattern(host))


@endpoint("PUT", "tenants/{tenant}/hosts/{host}")
def put_tenant_host(key: ApiKey, tenant: str, host: str, body: HostLimits) -> HostLimits:
    """Set a tenant's own limits for a host, for `*.example.com` or for `*`."""
    name = host_pattern(host)
    set_limit(Scope.HOST, get_or_create_tenant(tenant), name, body, actor=str(key))
    return body


@endpoint("DELETE", "tenants/{tenant}/hosts/{host}")
def delete_tenant_host(key: ApiKey, tenant: str, host: str) -> None:
    """Remove a tenant's own limits for a host, so that the next less exact ones apply."""
    set_limit(Scope.HOST, find_tenant(tenant), host_pattern(host), None, actor=str(key))


@endpoint("GET", "tenants/{tenant}/hosts/{host}/usage")
def get_host_usage(key: ApiKey, tenant: str, host: str) -> HostUsage:
    """What a tenant has sent to a host, and the state of its circuit."""
    row, now_ms = find_tenant(tenant), clock.now_ms()
    traffic, today = Meters(now_ms)[Key(row.id, "host", host_pattern(host))], clock.periods(now_ms, row.timezone)
    bucket, figures = traffic.bucket, traffic.figures_on(today.day)
    return HostUsage(
        requests_last_minute=bucket.last_minute(now_ms),
        requests_today=bucket.used_on(today.day),
        refused_today=figures.refused,
        statuses=figures.statuses,
        circuit=traffic.circuit.state(now_ms),
        paused_until=clock.to_iso(bucket.paused_until_ms) if bucket.paused_until_ms > now_ms else None,
        resets_at=clock.to_iso(today.day_ends_ms),
    )


@endpoint("GET", "hosts/{host}")
def get_host(key: ApiKey, host: str) -> HostLimits:
    """The limits for a host that each tenant has, unless it has its own."""
    return _book().for_host(None, host_pattern(host))


@endpoint("PUT", "hosts/{host}")
def put_host(key: ApiKey, host: str, body: HostLimits) -> HostLimits:
    """Set the limits that each tenant has for a host. `*` changes the default."""
    set_limit(Scope.HOST, None, host_pattern(host), body, actor=str(key))
    return body


@endpoint("DELETE", "hosts/{host}")
def delete_host(key: ApiKey, host: str) -> None:
    """Remove the limits that each tenant has for a host, so that the next less exact ones apply."""
    set_limit(Scope.HOST, None, host_pattern(host), None, actor=str(key))


@endpoint("GET", "hosts/{host}/shared")
def get_shared_host(key: ApiKey, host: str) -> ApiLimits:
    """The limits for a host that all tenants share."""
    return _book().shared_for(host_pattern(host)) or ApiLimits()


@endpoint("PUT", "hosts/{host}/shared")
def put_shared_host(key: ApiKey, host: str, body: ApiLimits) -> ApiLimits:
    """Limit all tenants' requests to a host together. Each tenant's own limits still apply."""
    set_limit(Scope.SHARED, None, host_pattern(host), body, actor=str(key))
    return body


@endpoint("DELETE", "hosts/{host}/shared")
def delete_shared_host(key: ApiKey, host: str) -> None:
    """Remove the limits for a host that all tenants share."""
    set_limit(Scope.SHARED, None, host_pattern(host), None, actor=str(key))


@endpoint("GET", "tenants/{tenant}/services/{service}")
def get_service(key: ApiKey, tenant: str, service: str) -> ServiceLimits:
    """The limits on each caller of a service that runs Brakeline's middleware."""
    return _book().for_service(find_tenant(tenant).id, service)


@endpoint("PUT", "tenants/{tenant}/services/{service}")
def put_service(key: ApiKey, tenant: str, service: str, body: ServiceLimits) -> ServiceLimits:
    """Set the limits on each caller of a service."""
    set_limit(Scope.SERVICE, get_or_create_tenant(tenant), service, body, actor=str(key))
    return body


@endpoint("DELETE", "tenants/{tenant}/services/{service}")
def delete_service(key: ApiKey, tenant: str, service: str) -> None:
    """Go back to the default limits for a service."""
    set_limit(Scope.SERVICE, find_tenant(tenant), service, None, actor=str(key))


@endpoint("GET", "keys/{prefix}/limit")
def get_key_limit(key: ApiKey, prefix: str) -> Rate:
    """The rate limit of the key that begins with these nine characters."""
    return _book().keys.get(_find_key(prefix).id, Rate())


@endpoint("PUT", "keys/{prefix}/limit")
def put_key_limit(key: ApiKey, prefix: str, body: Rate) -> Rate:
    """Limit a key's requests to this API. Each item of an array counts, and the day is UTC's.

    Past the limit it gets 429 with `Retry-After`. With neither figure, the limit is removed.
    """
    set_limit(Scope.KEY, None, str(_find_key(prefix).id), None if body == Rate() else body, actor=str(key))
    return body


def _find_key(prefix: str) -> ApiKey:
    found = list(ApiKey.objects.filter(prefix=prefix, revoked_ms=None))
    if len(found) > 1:
        raise Refused("Several keys begin like this. Set the limit in the console", "prefix", 409)
    if not found:
        raise Refused("No key in use begins with these nine characters", "prefix", 404)
    return found[0]
