"""An alert when little is left of the requests that a tenant, or the installation, may send to one host in a day."""

from agents.config import Config
from agents.hosts.limits import limit_book
from agents.hosts.models import Meter
from agents.watch import caps
from agents.watch.alerts import Finding, cause_of, keep_up
from agents.watch.models import Alert, Rule, Severity
from agents.watch.sessions import MIN_WATCHED_QUOTA
from agents.watch.shared import settings_for
from ledger import clock


def watch_hosts(config: Config, now_ms: int) -> None:
    book, findings = limit_book(config), []
    meters = Meter.objects.filter(kind="host", caller="", endpoint="", last_ms__gt=now_ms - 25 * clock.HOUR_MS)
    near = []
    for account, host, day, used in meters.values_list("account", "name", "day", "used"):
        rate = book.shared_for(host) if account == Meter.SHARED else book.for_host(account, host)
        limit = rate.per_day or 0 if rate else 0
        settings = settings_for(config, account)
        if (
            settings.host_severity != "off"
            and limit >= MIN_WATCHED_QUOTA
            and 100 * used >= settings.host_percent * limit
        ):
            near.append((account, host, day, used, limit))
    tenants = {tenant.id: tenant for tenant in caps.tenants_by_id({account for account, *_ in near})}
    for account, host, day, used, limit in near:
        tenant = tenants.get(account)
        today = clock.periods(now_ms, tenant.timezone if tenant else "UTC")
        if day == today.day:
            who = f"Tenant {tenant.name}" if tenant else "The installation"
            alert = Alert(
                cause=cause_of("host", account, host, day, limit),
                rule=Rule.HOST,
                severity=Severity[settings_for(config, account).host_severity.upper()],
                tenant=tenant,
                title=f"{who} has used {100 * used // limit}% of its daily requests to {host}",
                detail=f"The count starts afresh at {clock.to_iso(today.day_ends_ms)}.",
                stake=f"{used:,} requests sent, of a limit of {limit:,}.",
            )
            findings.append(Finding(alert))
    keep_up(Rule.HOST, findings, now_ms, passes_ms=0)
