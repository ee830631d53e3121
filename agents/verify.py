"""`brakeline verify`: proves that counters, rollups and steps agree."""

import argparse
from datetime import date

from django.conf import settings
from filelock import FileLock

from agents.finance import checking
from ledger import clock
from ledger.errors import Refused
from ledger.jobs import only_one
from ledger.models import Tenant
from ledger.spend.days import Days
from ledger.spend.reading import tenant_ids_of

_SHOWN = 50


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("brakeline verify", description="Check that counters, rollups and steps agree.")
    parser.add_argument("--rebuild", action="store_true", help="first rebuild the rollups from the steps that are kept")
    parser.add_argument("--from", dest="first", type=date.fromisoformat, help="the first day to rebuild")
    parser.add_argument("--to", dest="last", type=date.fromisoformat, help="the last day to rebuild")
    parser.add_argument("--tenant", action="append", help="rebuild only this tenant; may be repeated")
    options = parser.parse_args(argv)
    if options.rebuild:
        _rebuild(Days(options.first or date.min, options.last or date.max), options.tenant)
    elif options.first or options.last or options.tenant:
        parser.error("--from, --to and --tenant go with --rebuild")
    findings = checking.check()
    if not findings.faults and not Tenant.objects.exists():
        print("This database is empty, so nothing was checked. See BRAKELINE_DATA_DIR and BRAKELINE_DATABASE_URL.")
        return 0
    for fault in findings.faults[:_SHOWN]:
        print(fault)
    if findings.pruned_until_ms:
        until = clock.to_iso(findings.pruned_until_ms)
        print(f"Some steps up to {until} have aged out. There, counters were checked against rollups.")
    print(
        f"Figures that disagree: {len(findings.faults):,}." if findings.faults else "Counters, rollups and steps agree."
    )
    return 1 if findings.faults else 0


def find_faults() -> list[str]:
    return checking.check().faults


def _rebuild(days: Days, names: list[str] | None) -> None:
    if days.last < days.first:
        raise Refused("The last day is before the first.")
    # Two rebuilds at once would each add the same difference. On SQLite, `only_one` sees only its own process.
    with FileLock(settings.DATA_DIR / "rebuild.lock"), only_one("rebuild rollups", silence_s=900) as mine:
        if not mine:
            raise Refused("Another rebuild is running.")
        print(f"Rows rebuilt: {checking.rebuild(days, tenant_ids_of(names), 'command line'):,}.")
