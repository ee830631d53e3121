"""Reading and changing the limits on traffic."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from django.db import transaction

from agents.config import Config
from agents.hosts.models import Limit, Scope
from agents.models import ApiKey
from agents.rules.traffic.limits import ApiLimits, HostLimits, Rate, ServiceLimits, host_name, host_patterns
from ledger import audit, installation
from ledger.errors import Refused
from ledger.models import Tenant

DOCUMENTS: dict[str, type[Rate]] = {
    Scope.HOST: HostLimits,
    Scope.SHARED: ApiLimits,
    Scope.SERVICE: ServiceLimits,
    Scope.KEY: Rate,
}

_HOST = re.compile(r"\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?")
_DEFAULT_HOST = HostLimits()
_DEFAULT_SERVICE = ServiceLimits()


class LimitBook:
    """Every limit, in memory. The most exact name wins, and for one name a tenant's own limit."""

    def __init__(self) -> None:
        by_scope: dict[str, dict[tuple[int | None, str], Any]] = {scope: {} for scope in DOCUMENTS}
        for row in Limit.objects.all():
            by_scope[row.scope][row.tenant_id, row.name] = read(row)
        self._hosts: dict[tuple[int | None, str], HostLimits] = by_scope[Scope.HOST]
        self._services: dict[tuple[int | None, str], ServiceLimits] = by_scope[Scope.SERVICE]
        self.shared: dict[str, ApiLimits] = {name: limits for (_, name), limits in by_scope[Scope.SHARED].items()}
        self.keys: dict[int, Rate] = {int(name): rate for (_, name), rate in by_scope[Scope.KEY].items()}

    def for_host(self, tenant_id: int | None, host: str) -> HostLimits:
        for pattern in host_patterns(host) if self._hosts else ():
            if limits := self._hosts.get((tenant_id, pattern)) or self._hosts.get((None, pattern)):
                return limits
        return _DEFAULT_HOST

    def shared_for(self, host: str) -> ApiLimits | None:
        return next(filter(None, map(self.shared.get, host_patterns(host))), None) if self.shared else None

    def for_service(self, tenant_id: int | None, service: str) -> ServiceLimits:
        return self._services.get((tenant_id, service), _DEFAULT_SERVICE)


@lru_cache(maxsize=1)
def limit_book(config: Config) -> LimitBook:
    """Read once for each configuration, which every change of a limit renews."""
    return LimitBook()


def read(row: Limit) -> Rate:
    return msgspec.convert(row.document, DOCUMENTS[row.scope])


def host_pattern(given: str) -> str:
    """A host as people type or paste it, in the spelling that requests carry."""
    text = host_name(re.sub(r"^https?://", "", given.strip(), flags=re.IGNORECASE).rstrip("/"))
    try:
        text = text.encode("idna").decode()
    except UnicodeError:
        text = ""
    if not _HOST.fullmatch(text):
        examples = "api.example.com, localhost:8080, *.example.com or *"
        raise Refused(f"Expected a host with no path, such as {examples}", "host")
    return text


@transaction.atomic
def set_limit(
    scope: str, tenant: Tenant | None, name: str, limits: Rate | None, *, actor: str, reason: str = ""
) -> None:
    """Replace a limit, or with None remove it."""
    # First, because its row lock makes two editors take turns.
    installation.touch()
    where: dict[str, Any] = {"scope": scope, "tenant": tenant, "name": name}
    before = Limit.objects.filter(**where).values_list("document", flat=True).first()
    after = None if limits is None else msgspec.to_builtins(limits)
    if after is None:
        Limit.objects.filter(**where).delete()
    else:
        Limit.objects.update_or_create(**where, defaults={"document": after})
    if before != after:
        target = str(ApiKey.objects.get(id=int(name))) if scope == Scope.KEY else name
        tenant_id = tenant.id if tenant else None
        audit.log(actor, f"{scope}.limits", target, tenant_id=tenant_id, reason=reason, before=before, after=after)
